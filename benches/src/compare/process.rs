//! Running other programs, and looking at them through `/proc`.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

const START_TIMEOUT: Duration = Duration::from_secs(60);

/// Runs a command to its end and gives its standard output, unless that was sent elsewhere.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .map_err(|error| cannot_run(command, error))?;
    ensure!(
        output.status.success(),
        "{} failed ({}): {}",
        command.get_program().display(),
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().map_err(|error| cannot_run(command, error))
}

fn cannot_run(command: &Command, error: io::Error) -> anyhow::Error {
    let program = Path::new(command.get_program());
    let install = match program.file_name().and_then(|name| name.to_str()) {
        Some("wrk") => "apt-get install wrk",
        Some("zstd") => "apt-get install zstd",
        Some("time") => "apt-get install time",
        Some("redis-server" | "redis-cli" | "redis-benchmark") => "apt-get install redis-server",
        Some("pg_config" | "initdb" | "pgbench") => "apt-get install postgresql",
        Some("durable-streams-server") => "cargo install --locked durable-streams@0.1.5",
        _ => return anyhow!("cannot run {}: {error}", program.display()),
    };
    anyhow!(
        "cannot run {}: {error}; `{install}` puts it on PATH",
        program.display()
    )
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}

/// A running server. Dropping it ends the process at once.
pub struct Daemon {
    child: Child,
    log: PathBuf,
    end_with: Signal,
}

impl Daemon {
    /// Starts `command`, with its output in `folder`, and waits until it `is_ready`.
    pub fn start(
        command: &mut Command,
        folder: &Path,
        is_ready: impl Fn() -> bool,
    ) -> Result<Self> {
        let log = folder.join("server.log");
        let file = File::create(&log)?;
        command
            .stdin(Stdio::null())
            .stdout(file.try_clone()?)
            .stderr(file);
        let mut daemon = Self {
            child: spawn(command)?,
            log,
            end_with: Signal::KILL,
        };
        let started = Instant::now();
        while !is_ready() {
            if daemon.child.try_wait()?.is_some() || started.elapsed() > START_TIMEOUT {
                bail!(
                    "the server did not start: {}",
                    fs::read_to_string(&daemon.log)?.trim()
                );
            }
            sleep(Duration::from_millis(2));
        }
        Ok(daemon)
    }

    /// For a server that has children of its own to end.
    pub fn ending_with(mut self, signal: Signal) -> Self {
        self.end_with = signal;
        self
    }

    /// The most memory that it has had resident, in MiB.
    pub fn peak_memory(&self) -> Result<f64> {
        proc_mebibytes(&format!("{}/status", self.child.id()), "VmHWM")
    }

    /// The processor time that it has used, in user code and in the kernel.
    pub fn processor_seconds(&self) -> Result<[f64; 2]> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let after_name = stat.rsplit(") ").next().unwrap_or_default();
        let field = |place| -> Result<f64> {
            let ticks = after_name
                .split(' ')
                .nth(place)
                .context("a short stat line")?;
            Ok(ticks.parse::<f64>()? / TICKS_PER_SECOND)
        };
        Ok([field(11)?, field(12)?])
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another's.
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill_process(Pid::from_child(&self.child), self.end_with);
            let _ = self.child.wait();
        }
    }
}

/// The value of the first line `name: value` in a file under `/proc`.
pub fn proc_field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(format!("/proc/{file}"))?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let found = fields.find(|(key, _)| key.trim() == name);
    let (_, value) = found.with_context(|| format!("/proc/{file} has no {name}"))?;
    Ok(value.trim().to_owned())
}

pub fn proc_mebibytes(file: &str, name: &str) -> Result<f64> {
    Ok(proc_field(file, name)?
        .trim_end_matches(" kB")
        .parse::<f64>()?
        / 1024.0)
}
