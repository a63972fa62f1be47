//! `cargo xtask ci`: every check, the quickest first.
//!
//! The AWS SDK takes minutes, and is compiled again for each set of features beneath it. So every
//! step takes the whole workspace with its default features: clippy, `check` and `doc` share one
//! check of the SDK, and all tests share one build.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::tools::{self, cargo, root};
use crate::{
    analysis, apify, azurite, console, interleave, minio, package, postgres, python, shippers,
};

pub fn run(arguments: &[String]) -> Result<()> {
    ensure!(arguments.is_empty(), "usage: cargo xtask ci");
    tools::run(&mut cargo("fmt --all --check"))?;
    check_fixtures()?;
    check_dependencies()?;
    tools::run(package::command().arg("--no-verify"))?;
    tools::run(&mut cargo(
        "clippy --workspace --all-targets --locked -- -D warnings",
    ))?;
    tools::run(&mut cargo("check --workspace"))?;
    tools::run(cargo("doc --workspace --no-deps --lib").env("RUSTDOCFLAGS", "-D warnings"))?;
    tools::run(&mut cargo("test --workspace"))?;
    tools::run_ignored_tests("slow_test_", &[])?;
    tools::run_ignored_tests("stress::", &[])?;
    ["benches", "fuzz"].into_iter().try_for_each(lint_outside)?;
    interleave::lint()?;
    interleave::run(&[])?;
    minio::run(&[])?;
    azurite::run(&[])?;
    postgres::run(&[])?;
    analysis::run(&[])?;
    python::run(&[])?;
    apify::run(&[])?;
    shippers::run(&[])?;
    console::run(&[])?;
    console::origins(&[])?;
    Ok(())
}

/// What a release has written must never change, or the tests that open it would prove nothing.
fn check_fixtures() -> Result<()> {
    tools::run(
        Command::new("shasum")
            .args(["--check", "--quiet", "--strict", "SHA256SUMS"])
            .current_dir(root().join("fixtures")),
    )
}

/// Refuses a dependency that is unused, or that `deny.toml` does not allow.
fn check_dependencies() -> Result<()> {
    let tool = |name| {
        let mut command = Command::new(tools::find_or_install(name, name)?);
        // With this set, cargo-machete takes its first argument for the name of a cargo subcommand.
        command.current_dir(root()).env_remove("CARGO");
        anyhow::Ok(command)
    };
    tools::run(tool("cargo-machete")?.args(["crates", "xtask"]))?;
    tools::run(tool("cargo-deny")?.args(["--locked", "check", "licenses", "bans", "sources"]))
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
