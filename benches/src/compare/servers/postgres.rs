//! PostgreSQL with its default settings, loaded by `pgbench`.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::Command,
};

use anyhow::{Context, Result};
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;

use super::Load;
use crate::{
    bench::Bench,
    process::{self, Daemon},
};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
const DATABASE: &str = "bench";

/// It lasts for all of a row's rounds, so that it can use its WAL files again, as it does in service.
pub struct Postgres {
    _daemon: Daemon,
    programs: PathBuf,
    port: String,
    folder: TempDir,
}

impl Postgres {
    pub fn start(bench: &Bench) -> Result<Self> {
        let programs = process::output(Command::new("pg_config").arg("--bindir"))?;
        let programs = PathBuf::from(programs.trim());
        let (folder, port) = (bench.folder()?, process::free_port()?.to_string());
        let owner = geteuid().is_root().then_some(NOBODY);
        chown(&folder, owner, owner)?;
        let as_owner = |program| {
            let mut command = Command::new(programs.join(program));
            command.current_dir(&folder).args(["-D", "cluster"]);
            if let Some(owner) = owner {
                command.uid(owner).gid(owner);
            }
            command
        };
        let flags = "--username=postgres --auth=trust --encoding=UTF8 --no-locale --no-sync";
        process::output(as_owner("initdb").args(flags.split(' ')))?;
        let mut server = as_owner("postgres");
        server.args(["-h", "127.0.0.1", "-p", &port, "-k", ""]);
        let is_ready = || {
            let mut probe = Command::new(programs.join("pg_isready"));
            process::output(probe.args(["-h", "127.0.0.1", "-p", &port])).is_ok()
        };
        Ok(Self {
            _daemon: Daemon::start(&mut server, folder.path(), is_ready)?.ending_with(Signal::QUIT),
            programs,
            port,
            folder,
        })
    }

    /// Lends the URL of a new database. It is dropped afterwards, so that no vacuum or checkpoint
    /// runs in another contender's turn.
    pub fn with_database<R>(&self, work: impl FnOnce(&str) -> Result<R>) -> Result<R> {
        let admin = self.url("postgres");
        self.query(&admin, &format!("CREATE DATABASE {DATABASE}"))?;
        let result = work(&self.url(DATABASE))?;
        self.query(&admin, &format!("DROP DATABASE {DATABASE} WITH (FORCE)"))?;
        self.query(&admin, "CHECKPOINT")?;
        Ok(result)
    }

    /// Records a second into a new table: a prepared INSERT for one record, and COPY for more.
    pub fn round(&self, bench: &Bench, load: Load) -> Result<f64> {
        let script = self.folder.path().join("script.sql");
        if load.batch == 1 {
            fs::write(&script, "INSERT INTO records (body) VALUES (:record)")?;
        } else {
            // pgbench cannot send a COPY's rows, so the server reads them from a file.
            let rows = bench.data.lines(load.batch as usize);
            fs::write(self.folder.path().join("cluster/rows"), rows)?;
            let options = r"FORMAT csv, QUOTE e'\x01', DELIMITER e'\x02'";
            fs::write(
                &script,
                format!("COPY records (body) FROM 'rows' ({options})"),
            )?;
        }
        self.with_database(|url| {
            // `json` checks a record and keeps its bytes, as bucketlog does, and is faster than `jsonb`.
            self.query(
                url,
                "CREATE TABLE records (id bigserial PRIMARY KEY, body json NOT NULL)",
            )?;
            let output = process::output(
                Command::new(self.programs.join("pgbench"))
                    .args(["--no-vacuum", "--protocol=prepared"])
                    .arg(format!("--client={}", load.clients))
                    .arg(format!("--time={}", bench.duration.as_secs()))
                    .arg(format!("--define=record={}", bench.data.typical()))
                    .arg("--file")
                    .args([script.as_os_str(), url.as_ref()]),
            )?;
            let after = |label| {
                let rest = output.split_once(label).map(|(_, rest)| rest);
                rest.and_then(|rest| rest.split_whitespace().next())
                    .with_context(|| format!("pgbench printed: {output}"))
            };
            let stored = self.query(url, "SELECT count(*) FROM records")?;
            load.check_stored(
                after("actually processed:")?.parse()?,
                stored.trim().parse()?,
            )?;
            Ok(after("tps =")?.parse::<f64>()? * load.batch as f64)
        })
    }

    fn query(&self, url: &str, sql: &str) -> Result<String> {
        let mut psql = Command::new(self.programs.join("psql"));
        process::output(psql.args(["--no-psqlrc", "--tuples-only", "--command", sql, url]))
    }

    fn url(&self, database: &str) -> String {
        format!(
            "postgres://postgres@127.0.0.1:{}/{database}?sslmode=disable",
            self.port
        )
    }
}
