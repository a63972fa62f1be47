//! `cargo xtask minio`: runs tests, or any command, against a real MinIO on loopback.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

use crate::tools;

const BUCKET: &str = "bucketlog-test";
const ACCESS_KEY: &str = "bucketlog-test";
const SECRET_KEY: &str = "bucketlog-test-secret";
const REGION: &str = "us-east-1";
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub fn run(arguments: &[String]) -> Result<()> {
    match arguments {
        [] => tools::run_ignored_tests("minio", &Minio::start()?.env()),
        [dashes, program, rest @ ..] if dashes == "--" => {
            let minio = Minio::start()?;
            tools::run(Command::new(program).args(rest).envs(minio.env()))
        }
        _ => bail!("usage: cargo xtask minio [-- COMMAND...]"),
    }
}

/// A running MinIO with one empty bucket. Dropping it stops the server and removes its data.
pub struct Minio {
    server: Child,
    address: String,
    folder: TempDir,
}

impl Minio {
    /// Starts the server on a free port, and waits until it takes requests.
    pub fn start() -> Result<Self> {
        let program = tools::find_or_install("minio", "minio-server")?;
        let folder = tempfile::tempdir()?;
        let data = folder.path().join("data");
        // On a single drive, a folder at the top is a bucket.
        fs::create_dir_all(data.join(BUCKET))?;
        let log = File::create(folder.path().join("log"))?;
        let address = format!("127.0.0.1:{}", tools::free_port()?);
        let server = Command::new(&program)
            .args(["server", "--address", &address, "--certs-dir"])
            .args([folder.path().join("certs"), data])
            .env("MINIO_ROOT_USER", ACCESS_KEY)
            .env("MINIO_ROOT_PASSWORD", SECRET_KEY)
            .env("MINIO_SITE_REGION", REGION)
            .env("MINIO_UPDATE", "off")
            .env("MINIO_CALLHOME_ENABLE", "off")
            .env("MINIO_BROWSER", "off")
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot run {}", program.display()))?;
        let mut minio = Self {
            server,
            address,
            folder,
        };
        let started = Instant::now();
        while !minio.is_ready().unwrap_or(false) {
            if minio.server.try_wait()?.is_some() || started.elapsed() > START_TIMEOUT {
                let log = fs::read_to_string(minio.folder.path().join("log"))?;
                bail!("MinIO did not start:\n{log}");
            }
            sleep(Duration::from_millis(100));
        }
        Ok(minio)
    }

    /// The variables that point a process at this server. `BUCKETLOG_TEST_S3` names the bucket.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("BUCKETLOG_TEST_S3", format!("s3://{BUCKET}")),
            ("AWS_ENDPOINT_URL", format!("http://{}", self.address)),
            ("AWS_ENDPOINT_URL_S3", format!("http://{}", self.address)),
            ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false".into()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.into()),
            ("AWS_SESSION_TOKEN", String::new()),
            ("AWS_REGION", REGION.into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("NO_PROXY", "127.0.0.1".into()),
        ]
    }

    fn is_ready(&self) -> io::Result<bool> {
        let mut stream = TcpStream::connect(&self.address)?;
        stream.set_read_timeout(Some(Duration::from_secs(5)))?;
        stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")?;
        let mut reply = String::new();
        stream.read_to_string(&mut reply)?;
        Ok(reply.split(' ').nth(1) == Some("200"))
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        // Either fails only if the server has ended already.
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
