//! A `bucketlog serve` on loopback, for scripts to test.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::thread;

use anyhow::{Context, Result, bail};

use crate::scripts;

pub const TOKENS: [(&str, &str); 2] = [
    ("BUCKETLOG_WRITE_TOKEN", "the-write-token-for-tests"),
    ("BUCKETLOG_READ_TOKEN", "the-read-token-for-tests"),
];

/// Dropping it stops the server.
pub struct Server(Child);

impl Server {
    pub fn start(binary: &Path, dir: &Path) -> Result<Self> {
        let server = scripts::isolated(binary)
            .args(["serve", "--listen", "127.0.0.1:0", "--flush-bytes", "64KiB"])
            .env("BUCKETLOG_DIR", dir)
            .envs(TOKENS)
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot run {}", binary.display()))?;
        Ok(Self(server))
    }

    /// Waits until the server's log says where it listens, and passes on the rest of its warnings.
    pub fn url(&mut self) -> Result<String> {
        let log = BufReader::new(self.0.stderr.take().context("no log")?);
        let (mut lines, mut before) = (log.lines().map_while(Result::ok), Vec::new());
        while let Some(line) = lines.next() {
            if let Some((_, url)) = line.split_once("listening on ") {
                let warnings = lines.filter(|line| !line.contains("INFO"));
                thread::spawn(|| warnings.for_each(|line| eprintln!("{line}")));
                return Ok(url.trim().to_owned());
            }
            before.push(line);
        }
        bail!("the server did not start:\n{}", before.join("\n"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Either fails only if the server has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
