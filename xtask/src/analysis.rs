//! `cargo xtask analysis`: has several engines follow the recipes of `docs/reference/tables.md`.

use anyhow::Result;

use crate::{minio, scripts, tools};

pub fn run(arguments: &[String]) -> Result<()> {
    let binary = scripts::binary("analysis", arguments)?;
    let mut test = scripts::python_test("analysis")?;
    scripts::lint_python("analysis")?;
    let minio = minio::start()?;
    tools::run(test.env("BUCKETLOG_BINARY", binary).envs(minio.env.clone()))
}
