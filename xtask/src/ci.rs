//! `cargo xtask ci`: every check, the quickest first.
//!
//! The AWS SDK takes minutes, and is compiled again for each set of features beneath it. So every
//! step takes the whole workspace with its default features: clippy, `check` and `doc` share one
//! check of the SDK, and all tests share one build.

use anyhow::{Result, ensure};

use crate::tools::{self, cargo};
use crate::{apify, console, minio, postgres};

pub fn run(arguments: &[String]) -> Result<()> {
    ensure!(arguments.is_empty(), "usage: cargo xtask ci");
    tools::run(&mut cargo("fmt --all --check"))?;
    tools::run(&mut cargo(
        "clippy --workspace --all-targets --locked -- -D warnings",
    ))?;
    tools::run(&mut cargo("check --workspace"))?;
    tools::run(cargo("doc --workspace --no-deps --lib").env("RUSTDOCFLAGS", "-D warnings"))?;
    tools::run(&mut cargo("test --workspace"))?;
    ["benches", "fuzz"].into_iter().try_for_each(lint_outside)?;
    minio::run(&[])?;
    postgres::run(&[])?;
    apify::run(&[])?;
    console::run(&[])?;
    Ok(())
}

/// Lints a package outside the workspace, in the folder that already holds most of its dependencies.
/// Without default features, the benchmarks leave out their peer.
fn lint_outside(folder: &str) -> Result<()> {
    let package = format!("--manifest-path {folder}/Cargo.toml");
    tools::run(&mut cargo(&format!("fmt --check {package}")))?;
    tools::run(&mut cargo(&format!(
        "clippy {package} --all-targets --no-default-features --target-dir target -- -D warnings"
    )))
}
