//! `cargo xtask shippers`: has OpenTelemetry's Python exporter and syslog-ng follow `docs/reference/shippers.md`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::server::{Server, TOKENS};
use crate::{scripts, tools};

pub fn run(arguments: &[String]) -> Result<()> {
    let syslog_ng = tools::on_path("syslog-ng")
        .or_else(|| Some(PathBuf::from("/usr/sbin/syslog-ng")).filter(|path| path.is_file()))
        .context("`syslog-ng` is not on PATH; install it with its HTTP module (Debian's syslog-ng-mod-http)")?;
    let binary = scripts::binary("shippers", arguments)?;
    let mut test = scripts::python_test("shippers")?;
    scripts::lint_python("shippers")?;

    let dir = tempfile::tempdir()?;
    let token = scripts::isolated(&binary)
        .args("token new shipper --stores app,syslog --rights append --save".split(' '))
        .env("BUCKETLOG_DIR", dir.path())
        .output()?;
    ensure!(
        token.status.success(),
        "no token: {}",
        String::from_utf8_lossy(&token.stderr)
    );
    let mut server = Server::start(&binary, dir.path())?;
    test.env("SHIPPER_TOKEN", String::from_utf8(token.stdout)?.trim());
    test.env("SYSLOG_NG", syslog_ng);
    tools::run(test.env("BUCKETLOG_URL", server.url()?).envs(TOKENS))
}
