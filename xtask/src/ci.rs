//! `cargo xtask ci`: every check, the quickest first.
//!
//! Each step takes the whole workspace with its default features, so that the AWS SDK is checked
//! once and built once. A step with other packages or features would cost minutes more.

use anyhow::{Result, ensure};

use crate::minio;
use crate::tools::{self, cargo};

pub fn run(arguments: &[String]) -> Result<()> {
    ensure!(arguments.is_empty(), "usage: cargo xtask ci");
    tools::run(&mut cargo("fmt --all --check"))?;
    tools::run(&mut cargo(
        "clippy --workspace --all-targets --locked -- -D warnings",
    ))?;
    tools::run(&mut cargo("check --workspace --all-targets"))?;
    tools::run(cargo("doc --workspace --no-deps --lib").env("RUSTDOCFLAGS", "-D warnings"))?;
    tools::run(&mut cargo("test --workspace"))?;
    minio::run(&[])?;
    Ok(())
}
