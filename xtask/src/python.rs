//! `cargo xtask python`: checks the Python package, builds its wheel, and tests that against real servers.

use std::fs;

use anyhow::{Context, Result};

use crate::postgres::Postgres;
use crate::scripts;
use crate::tools::{self, root};

pub fn run(arguments: &[String]) -> Result<()> {
    let binary = scripts::binary("python", arguments)?;
    // Polars and pandas are large, so both tasks share one installation.
    let interpreter = scripts::python("analysis")?;
    let module = |arguments: &str| {
        let mut command = scripts::isolated(&interpreter);
        command.arg("-Bm").args(arguments.split(' '));
        command.current_dir(root().join("clients/python"));
        command
    };
    tools::run(&mut module("ruff check --no-cache"))?;
    tools::run(&mut module("ruff format --check --no-cache"))?;
    tools::run(module("mypy --strict src --cache-dir").arg(root().join("target/mypy")))?;

    let folder = root().join("target/wheel");
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let build = "pip wheel . --quiet --no-index --no-deps --no-build-isolation --wheel-dir";
    tools::run(module(build).arg(&folder))?;
    let wheel = fs::read_dir(&folder)?.next().context("no wheel")??.path();
    tools::run(module("pip install --quiet --no-index --no-deps --force-reinstall").arg(wheel))?;
    tools::run(&mut module("pip check"))?;

    let postgres = Postgres::start()?;
    let mut test = module("pytest --quiet -p no:cacheprovider");
    tools::run(test.env("BUCKETLOG_BINARY", binary).envs(postgres.env()))
}
