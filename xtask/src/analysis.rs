//! `cargo xtask analysis`: has DuckDB, Polars and pandas follow the recipes of `docs/analysis.md`.

use anyhow::Result;

use crate::{scripts, tools};

pub fn run(arguments: &[String]) -> Result<()> {
    let binary = scripts::binary("analysis", arguments)?;
    let mut test = scripts::python_test("analysis")?;
    scripts::lint_python("analysis")?;
    tools::run(test.env("BUCKETLOG_BINARY", binary))
}
