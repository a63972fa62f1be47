//! `cargo xtask bench`: hands over to `benches/`, a package outside the workspace.

use anyhow::Result;

use crate::tools::{self, cargo};

pub fn run(arguments: &[String]) -> Result<()> {
    let mut command = cargo("run --release --bin compare --manifest-path");
    command.arg(tools::root().join("benches/Cargo.toml"));
    // Paths among the arguments are relative to where the caller is.
    command.current_dir(std::env::current_dir()?);
    tools::run(command.arg("--").args(arguments))
}
