//! Redis Streams with `appendfsync always`, loaded by `redis-benchmark`. A batch is a pipeline.

use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Load;
use crate::{
    bench::Bench,
    process::{self, Daemon},
    rows::STORE,
};

pub struct Server {
    pub port: String,
    _daemon: Daemon,
    _folder: TempDir,
}

impl Server {
    pub fn start(bench: &Bench) -> Result<Self> {
        let (folder, port) = (bench.folder()?, process::free_port()?.to_string());
        let mut command = Command::new("redis-server");
        command.args(["--bind", "127.0.0.1", "--port", &port]);
        command.args(["--appendonly", "yes", "--appendfsync", "always"]);
        // Snapshots and rewrites would only slow it down.
        command.args(["--save", "", "--auto-aof-rewrite-percentage", "0"]);
        command.arg("--dir").arg(folder.path());
        let is_ready = || ask(&port, &["PING"]).is_ok_and(|answer| answer.trim() == "PONG");
        Ok(Self {
            _daemon: Daemon::start(&mut command, folder.path(), is_ready)?,
            _folder: folder,
            port,
        })
    }

    /// The length of the stream [`STORE`].
    pub fn count(&self) -> Result<u64> {
        Ok(ask(&self.port, &["XLEN", STORE])?.trim().parse()?)
    }
}

fn tool(program: &str, port: &str) -> Command {
    let mut command = Command::new(program);
    command.args(["-h", "127.0.0.1", "-p", port]);
    command
}

fn ask(port: &str, question: &[&str]) -> Result<String> {
    process::output(tool("redis-cli", port).args(question))
}

/// Records a second into a new server.
pub fn round(bench: &Bench, load: Load) -> Result<f64> {
    let server = Server::start(bench)?;
    let send = |requests: u64| -> Result<f64> {
        ask(&server.port, &["DEL", STORE])?;
        let mut command = tool("redis-benchmark", &server.port);
        for (flag, value) in [
            ("-c", load.clients),
            ("-P", load.batch),
            ("-n", requests * load.batch),
        ] {
            command.args([flag, &value.to_string()]);
        }
        command.args(["--csv", "XADD", STORE, "*", "record", bench.data.typical()]);
        let output = process::output(&mut command)?;
        load.check_stored(requests, server.count()?)?;
        // The line begins with the record, unescaped, so its fields are counted from the end.
        let rate = output
            .trim()
            .rsplit(',')
            .nth(6)
            .context("redis-benchmark gave no rate")?;
        Ok(rate.trim_matches('"').parse()?)
    };
    // The tool takes a count and no duration, so a short run finds the count that fills a round.
    let trial = (1000 / load.batch).max(load.clients * 4);
    let records = send(trial)? * bench.duration.as_secs_f64();
    send(trial.max(records as u64 / load.batch))
}
