//! `cargo xtask console` and `origins`: drive pages in headless Chromium, against servers on loopback.

use std::env;

use anyhow::{Context, Result};

use crate::scripts::{self, node_tool};
use crate::tools;

pub fn run(arguments: &[String]) -> Result<()> {
    in_chromium("console", arguments)?;
    let lint = ["--config", "xtask/console/eslint.config.js"];
    let folders = ["xtask/console", "crates/server/src/console"];
    tools::run(node_tool("console", "eslint").args(lint).args(folders))?;
    tools::run(node_tool("console", "tsc").args(["--project", "xtask/console"]))
}

pub fn origins(arguments: &[String]) -> Result<()> {
    in_chromium("origins", arguments)?;
    scripts::lint_javascript("origins")
}

fn in_chromium(task: &str, arguments: &[String]) -> Result<()> {
    let chromium = (env::var_os("CHROMIUM").map(Into::into))
        .or_else(|| tools::on_path("chromium"))
        .context("`chromium` is not on PATH; install it, or set CHROMIUM to the browser's path")?;
    let binary = scripts::binary(task, arguments)?;
    let mut test = scripts::node_test(task)?;
    tools::run(
        test.env("CHROMIUM", chromium)
            .env("BUCKETLOG_BINARY", binary),
    )
}
