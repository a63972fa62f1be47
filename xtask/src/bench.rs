//! `cargo xtask bench`: hands over to `benches/`, a package outside the workspace.

use anyhow::Result;

use crate::tools::{self, cargo};

const MANIFEST: &str = "--manifest-path benches/Cargo.toml";

pub fn run(arguments: &[String]) -> Result<()> {
    let mut command = cargo("run --release --bin compare --manifest-path");
    command.arg(tools::root().join("benches/Cargo.toml"));
    // Paths among the arguments are relative to where the caller is.
    command.current_dir(std::env::current_dir()?);
    tools::run(command.arg("--").args(arguments))
}

/// Keeps the benchmarks compiling, without building raft-engine or measuring anything.
pub fn check() -> Result<()> {
    tools::run(&mut cargo(&format!("fmt --check {MANIFEST}")))?;
    let all = format!("--all-targets --no-default-features {MANIFEST}");
    // The workspace's folder already holds most of the dependencies.
    let clippy = format!("clippy {all} --target-dir target -- -D warnings");
    tools::run(&mut cargo(&clippy))
}
