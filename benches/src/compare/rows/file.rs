//! The command on a large file, against the plainest tools that do as much.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use bucketlog_benches::Data;
use tempfile::TempDir;

use super::{GB, STORE};
use crate::{
    bench::Bench,
    measure::{Contender, Role, race, seconds},
    process,
    report::{Report, Unit, number},
};

/// A file of JSON Lines, which is on the disk and in the page cache.
pub struct Input {
    pub path: PathBuf,
    pub records: u64,
    pub bytes: f64,
    folder: TempDir,
}

impl Input {
    pub fn new(bench: &Bench, bytes: u64) -> Result<Self> {
        Self::of(bench, &bench.data, bytes)
    }

    pub fn of(bench: &Bench, data: &Data, bytes: u64) -> Result<Self> {
        Self::written_by(bench, |path| data.write_file(path, bytes))
    }

    /// `write` fills the file, and gives the number of records.
    pub fn written_by(bench: &Bench, write: impl FnOnce(&Path) -> Result<u64>) -> Result<Self> {
        let folder = bench.folder()?;
        let path = folder.path().join("input.jsonl");
        Ok(Self {
            records: write(&path)?,
            bytes: path.metadata()?.len() as f64,
            path,
            folder,
        })
    }

    /// Makes a store of the file in Zstandard, in `dir`.
    pub fn store_in_zstd(&self, bench: &Bench, dir: &Path) -> Result<()> {
        let mut push = bench.bucketlog(dir)?;
        process::output(
            push.args(["push", STORE, "--codec", "zstd"])
                .arg(&self.path),
        )?;
        self.check_persisted(bench, dir)
    }

    /// Checks that all of the file is in the bucket of `dir`.
    pub fn check_persisted(&self, bench: &Bench, dir: &Path) -> Result<()> {
        let info = process::output(bench.bucketlog(dir)?.args(["info", STORE, "--json"]))?;
        let persisted = &serde_json::from_str::<serde_json::Value>(&info)?["persisted"];
        ensure!(
            persisted == self.records,
            "{} records were pushed: {info}",
            self.records
        );
        Ok(())
    }

    /// Checks that `command` prints the file, byte for byte.
    pub fn check_printed_by(&self, command: &mut Command) -> Result<()> {
        let mut child = process::spawn(command.stdout(Stdio::piped()))?;
        let printed = child.stdout.take().context("no output")?;
        let compared = process::output(Command::new("cmp").arg(&self.path).stdin(printed));
        let status = child.wait()?;
        compared.context("the records that came back differ")?;
        ensure!(status.success(), "the read failed ({status})");
        Ok(())
    }

    /// The file's bytes a second, if `commands` handle it once.
    pub fn rate(&self, commands: &mut [&mut Command]) -> Result<f64> {
        let run =
            |command: &mut &mut Command| process::output(command.stdout(Stdio::null())).map(drop);
        Ok(self.bytes / seconds(|| commands.iter_mut().try_for_each(run))?)
    }

    pub fn push(&self, bench: &Bench, dir: &Path) -> Result<f64> {
        let rate = self.rate(&mut [bench.bucketlog(dir)?.args(["push", STORE]).arg(&self.path)])?;
        self.check_persisted(bench, dir)?;
        Ok(rate)
    }
}

pub fn push(bench: &Bench, report: &mut Report) -> Result<()> {
    let input = Input::of(bench, &bench.mixed_data()?, bench.scaled(GB))?;
    let compress = || {
        let folder = bench.folder()?;
        let packed = folder.path().join("input.zst");
        input.rate(&mut [
            Command::new("zstd")
                .args(["-1", "-T2", "-o"])
                .args([&packed, &input.path]),
            Command::new("sync").arg(&packed),
        ])
    };
    let field = vec![
        Contender::ours(|| input.push(bench, &bench.folder()?.path().join("data"))),
        Contender::new("`zstd -1 -T2` and `sync`", Role::Peer, compress),
    ];
    let work = format!("`push` of a {} GB file", number(input.bytes / 1e9));
    report.race(&work, Unit::ByteRate, 1.0, &race(bench, field)?);
    Ok(())
}

pub fn read(bench: &Bench, report: &mut Report) -> Result<()> {
    let input = Input::new(bench, bench.scaled(GB))?;
    let [dir, packed] = ["data", "input.zst"].map(|name| input.folder.path().join(name));
    input.push(bench, &dir)?;
    input.check_printed_by(bench.bucketlog(&dir)?.args(["read", STORE]))?;
    if !bench.arguments.alone {
        process::output(Command::new("zstd").arg(&input.path).arg("-o").arg(&packed))?;
    }
    let unpack = || input.rate(&mut [Command::new("zstd").arg("-dc").arg(&packed)]);
    let field = vec![
        Contender::ours(|| input.rate(&mut [bench.bucketlog(&dir)?.args(["read", STORE])])),
        Contender::new("`zstd -dc`", Role::Peer, unpack),
    ];
    report.race(
        "`read` of that store",
        Unit::ByteRate,
        1.0,
        &race(bench, field)?,
    );
    Ok(())
}
