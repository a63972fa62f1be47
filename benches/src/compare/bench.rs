//! The settings of one run, and what all its rows share.

use std::{
    env,
    fs::{self, Permissions},
    num::NonZeroUsize,
    os::unix::fs::PermissionsExt,
    path::{self, Path, PathBuf},
    process::Command,
    sync::OnceLock,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bucketlog_benches::{Data, SCRATCH};
use clap::{Parser, value_parser};
use tempfile::TempDir;

/// Runs bucketlog and its peers in turn, and prints medians, spreads and ratios as Markdown
#[derive(Parser)]
#[command(name = "bench", bin_name = "cargo xtask bench")]
pub struct Arguments {
    /// The rows to run. `log` stands for all that begin with `log-`, and so on [default: all]
    #[arg(value_name = "ROW")]
    pub rows: Vec<String>,
    /// A folder that holds birdstrikes.jsonl, earthquakes.jsonl and emoji.jsonl [default: a small sample]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A `bucketlog` that is built already [default: build one]
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
    /// A folder on the disk to measure
    #[arg(long, value_name = "DIR", default_value = SCRATCH)]
    pub scratch: PathBuf,
    /// One short round, on a twentieth of the data: enough to see that a row works
    #[arg(long)]
    pub quick: bool,
    /// Leave the peers out, for tuning
    #[arg(long)]
    pub alone: bool,
    /// How often each contender runs [default: 15]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZeroUsize>,
    /// How long a round of load lasts [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=60))]
    seconds: Option<u64>,
}

pub struct Bench {
    pub arguments: Arguments,
    pub data: Data,
    pub rounds: usize,
    /// Whole seconds, which is all that the load tools take.
    pub duration: Duration,
    built: OnceLock<PathBuf>,
}

impl Bench {
    pub fn new(arguments: Arguments) -> Result<Self> {
        let rounds = if arguments.quick { 1 } else { 15 };
        Ok(Self {
            data: Data::load(arguments.data.as_deref())?,
            rounds: arguments.rounds.map_or(rounds, NonZeroUsize::get),
            duration: Duration::from_secs(arguments.seconds.unwrap_or(1)),
            built: OnceLock::new(),
            arguments,
        })
    }

    /// Records of three kinds: flat, nested, and short ones that are not ASCII.
    pub fn mixed_data(&self) -> Result<Data> {
        Data::load_mixed(self.arguments.data.as_deref())
    }

    /// `full`, or less in a quick run.
    pub fn scaled(&self, full: u64) -> u64 {
        if self.arguments.quick {
            full / 20
        } else {
            full
        }
    }

    /// A tenth of [`scaled`](Self::scaled), and all of it.
    pub fn two_sizes(&self, full: u64) -> [u64; 2] {
        [self.scaled(full) / 10, self.scaled(full)]
    }

    /// A new folder, which is removed when it is dropped.
    pub fn folder(&self) -> Result<TempDir> {
        let scratch = path::absolute(&self.arguments.scratch)?;
        let folder = TempDir::with_prefix_in("bucketlog-bench-", scratch)?;
        // PostgreSQL may run as another user.
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        Ok(folder)
    }

    /// The `bucketlog` command on `dir`, with none of the caller's settings.
    pub fn bucketlog(&self, dir: &Path) -> Result<Command> {
        self.bucketlog_under(&[], dir)
    }

    /// The same, as the argument of the command `wrapper`.
    pub fn bucketlog_under(&self, wrapper: &[&str], dir: &Path) -> Result<Command> {
        let mut command = match wrapper {
            [] => Command::new(self.binary()?),
            [program, arguments @ ..] => {
                let mut command = Command::new(program);
                command.args(arguments).arg(self.binary()?);
                command
            }
        };
        for (name, _) in env::vars_os() {
            if name.to_string_lossy().starts_with("BUCKETLOG_") {
                command.env_remove(name);
            }
        }
        command.env("AWS_EC2_METADATA_DISABLED", "true");
        command.arg("--dir").arg(dir);
        Ok(command)
    }

    /// Built at the first use, since several rows do without it.
    fn binary(&self) -> Result<&Path> {
        if let Some(path) = self.arguments.binary.as_ref().or(self.built.get()) {
            return Ok(path);
        }
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let status = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()))
            .args("build --release --package bucketlog-cli --target-dir target".split(' '))
            .current_dir(&root)
            .status()
            .context("cannot run cargo")?;
        ensure!(status.success(), "cannot build the bucketlog command");
        Ok(self
            .built
            .get_or_init(|| root.join("target/release/bucketlog")))
    }
}
