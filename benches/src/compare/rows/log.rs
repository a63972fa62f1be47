//! The transaction log against raft-engine, on random values.

use std::time::Instant;

use anyhow::{Result, ensure};
use bucketlog_benches::random_bytes;
use tempfile::TempDir;

#[cfg(feature = "raft-engine")]
use crate::logs::RaftEngine;
use crate::{
    bench::Bench,
    logs::{BareFile, Log, Seglog, VALUE_BYTES},
    measure::{Contender, Role, on_threads, race, seconds},
    report::{Report, Unit},
};

const BATCH: usize = 1000;
const REPLAYED_BATCHES: u64 = 1000;

pub fn one_writer(bench: &Bench, report: &mut Report) -> Result<()> {
    let field = race(bench, writing(bench, 1, 1, 1))?;
    report.race("Log, 256 B, 1 writer", Unit::Rate, 1.0, &field);
    Ok(())
}

pub fn many_writers(bench: &Bench, report: &mut Report) -> Result<()> {
    let field = race(bench, writing(bench, 16, 1, 1))?;
    report.race("Log, 16 writers", Unit::Rate, 1.25, &field);
    Ok(())
}

pub fn batches(bench: &Bench, report: &mut Report) -> Result<()> {
    let mut field = writing(bench, 1, BATCH, VALUE_BYTES);
    // The disk bounds this row, so the bare file is the peer.
    for contender in &mut field {
        contender.role = match contender.role {
            Role::Ours => Role::Ours,
            Role::Peer => Role::Reference,
            Role::Reference => Role::Peer,
        };
    }
    let field = race(bench, field)?;
    report.race("Log, batches of 1,000", Unit::ByteRate, 0.95, &field);
    Ok(())
}

pub fn replay(bench: &Bench, report: &mut Report) -> Result<()> {
    let field = vec![
        Contender::ours(replaying::<Seglog>(bench)?),
        #[cfg(feature = "raft-engine")]
        Contender::new("raft-engine", Role::Peer, replaying::<RaftEngine>(bench)?),
        Contender::new(
            "bare CRC scan",
            Role::Reference,
            replaying::<BareFile>(bench)?,
        ),
    ];
    report.race("Log, replay", Unit::Rate, 2.5, &race(bench, field)?);
    Ok(())
}

/// Each value counts as `weight` in the rates.
fn writing(bench: &Bench, writers: u64, batch: usize, weight: usize) -> Vec<Contender<'_>> {
    let round = |write: fn(&Bench, u64, usize) -> Result<f64>| {
        move || Ok(write(bench, writers, batch)? * weight as f64)
    };
    vec![
        Contender::ours(round(write::<Seglog>)),
        #[cfg(feature = "raft-engine")]
        Contender::new("raft-engine", Role::Peer, round(write::<RaftEngine>)),
        Contender::new("bare file", Role::Reference, round(write::<BareFile>)),
    ]
}

/// Values a second into a new log, each writer waiting for its sync before it writes again.
fn write<L: Log>(bench: &Bench, writers: u64, batch: usize) -> Result<f64> {
    let (folder, duration) = (bench.folder()?, bench.duration);
    let bytes = random_bytes(batch * VALUE_BYTES);
    let log = L::open(folder.path())?;
    let start = Instant::now();
    let keep_writing = |writer| -> Result<u64> {
        let mut written = 0;
        while start.elapsed() < duration {
            log.append(writer, written, bytes.as_chunks().0)?;
            written += batch as u64;
        }
        Ok(written)
    };
    let written: u64 = on_threads(writers, keep_writing)?.iter().sum();
    let rate = written as f64 / start.elapsed().as_secs_f64();
    drop(log);
    open_and_replay::<L>(&folder, written)?;
    Ok(rate)
}

/// Writes a log, and gives a round that opens it and reads it all, from the page cache.
fn replaying<L: Log>(bench: &Bench) -> Result<impl FnMut() -> Result<f64>> {
    let folder = bench.folder()?;
    let bytes = random_bytes(BATCH * VALUE_BYTES);
    let log = L::open(folder.path())?;
    let count = bench.scaled(REPLAYED_BATCHES) * BATCH as u64;
    for before in (0..count).step_by(BATCH) {
        log.append(0, before, bytes.as_chunks().0)?;
    }
    drop(log);
    // A log need not leave what it wrote in the page cache.
    open_and_replay::<L>(&folder, count)?;
    Ok(move || Ok(count as f64 / seconds(|| open_and_replay::<L>(&folder, count))?))
}

fn open_and_replay<L: Log>(folder: &TempDir, written: u64) -> Result<()> {
    let found = L::open(folder.path())?.replay()?;
    ensure!(
        found == written,
        "{written} values were written, but the log holds {found}"
    );
    Ok(())
}
