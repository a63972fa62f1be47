//! `cargo xtask analysis`: has DuckDB, Polars and pandas follow the recipes of `docs/analysis.md`.

use std::process::Command;

use anyhow::Result;

use crate::{scripts, tools};

pub fn run(arguments: &[String]) -> Result<()> {
    let binary = scripts::binary("analysis", arguments)?;
    let mut test = scripts::python_test("analysis")?;
    let mut lint = Command::new(test.get_program());
    lint.args(["-m", "ruff", "check", "--no-cache", "xtask/analysis"]);
    tools::run(lint.current_dir(tools::root()))?;
    tools::run(test.env("BUCKETLOG_BINARY", binary))
}
