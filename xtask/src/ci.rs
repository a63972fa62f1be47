//! `cargo xtask ci`: every check, the quickest first.
//!
//! The AWS SDK takes minutes, and is compiled again for each set of features beneath it. So every
//! step takes the whole workspace with its default features: clippy, `check` and `doc` share one
//! check of the SDK, and all tests share one build.

use anyhow::{Result, ensure};

use crate::tools::{self, cargo};
use crate::{apify, bench, console, minio, postgres};

pub fn run(arguments: &[String]) -> Result<()> {
    ensure!(arguments.is_empty(), "usage: cargo xtask ci");
    tools::run(&mut cargo("fmt --all --check"))?;
    tools::run(&mut cargo(
        "clippy --workspace --all-targets --locked -- -D warnings",
    ))?;
    tools::run(&mut cargo("check --workspace"))?;
    tools::run(cargo("doc --workspace --no-deps --lib").env("RUSTDOCFLAGS", "-D warnings"))?;
    tools::run(&mut cargo("test --workspace"))?;
    bench::check()?;
    minio::run(&[])?;
    postgres::run(&[])?;
    apify::run(&[])?;
    console::run(&[])?;
    Ok(())
}
