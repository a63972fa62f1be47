//! `cargo xtask interleave`: the tests of `interleavings/`, which run the log and the buffer under a
//! scheduler that explores the order of their threads.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::tools::{self, cargo};

const USAGE: &str = "usage: cargo xtask interleave [SCHEDULES [SEED [TEST]]]";
const MANIFEST: &str = "--manifest-path interleavings/Cargo.toml";
/// For each test.
const DEFAULT_SCHEDULES: u32 = 1000;

pub fn run(arguments: &[String]) -> Result<()> {
    ensure!(arguments.len() <= 3, USAGE);
    let number = |index: usize, default: u32| match arguments.get(index) {
        Some(text) => text.parse().context(USAGE),
        None => Ok(default),
    };
    let (schedules, seed) = (number(0, DEFAULT_SCHEDULES)?, number(1, 0)?);
    ensure!(schedules > 0, USAGE);
    tools::run(
        scheduled("test")
            .args(arguments.get(2))
            .env("BUCKETLOG_INTERLEAVE_SCHEDULES", schedules.to_string())
            .env("BUCKETLOG_INTERLEAVE_SEED", seed.to_string()),
    )
}

pub fn lint() -> Result<()> {
    let packages = "--package bucketlog-interleavings --package parking_lot";
    tools::run(&mut cargo(&format!("fmt --check {MANIFEST} {packages}")))?;
    tools::run(scheduled("clippy").args(["--workspace", "--all-targets", "--", "-D", "warnings"]))
}

/// It builds in a folder of its own, because other flags would make cargo rebuild the workspace.
fn scheduled(verb: &str) -> Command {
    let mut command = cargo(&format!(
        "{verb} {MANIFEST} --target-dir target/interleavings"
    ));
    command.env("RUSTFLAGS", "--cfg bucketlog_interleave");
    command
}
