//! The time of single calls.

use std::{panic::resume_unwind, path::Path, thread, time::Duration};

use anyhow::{Result, ensure};
use bucketlog::{Options, Records};

use super::{GB, STORE, library::Library};
use crate::{
    bench::Bench,
    measure::{Samples, alternate, seconds},
    report::{Limit, Report, Unit, byte_sizes, counts, number},
    servers::{Load, Server},
};

const CALLS: usize = 500;
/// A cost that grows less than this, for ten times the records, does not depend on them.
const FLAT: Limit = Limit::Growth(1.25);
const LARGE_BODY_BYTES: u64 = 60_000_000;
const DEFAULT_FLUSH_BYTES: u64 = 16 << 20;

pub fn length(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = bench.two_sizes(GB);
    let open = |dir: &Path| Library::open(dir, Options::default(), Duration::ZERO);
    let filled = |bytes| -> Result<_> {
        let folder = bench.folder()?;
        let library = open(folder.path())?;
        let count = library.fill(bench, bytes)?;
        library.close()?;
        Ok((folder, count))
    };
    let stores = [filled(sizes[0])?, filled(sizes[1])?];
    let record = Records::parse(bench.data.typical())?;
    let mut random = fastrand::Rng::with_seed(1);
    let [push, read] = alternate(bench, &stores, |(folder, count)| {
        // The smaller store would fit in the cache of blocks, and so seem quicker than it is. So each
        // round starts with an empty cache, and spreads its reads too far apart to share a block.
        let library = open(folder.path())?;
        let stride = count / CALLS as u64;
        let mut offsets = Vec::from_iter((0..CALLS as u64).map(|call| call * stride));
        random.shuffle(&mut offsets);
        let push = median_seconds(|| {
            library
                .runtime
                .block_on(library.store.push(STORE, record.clone()))?;
            Ok(())
        })?;
        let read = median_seconds(|| {
            let offset = offsets.pop().unwrap_or_default();
            library.read(offset..offset + 10)
        })?;
        library.close()?;
        Ok([push, read])
    })?;
    let sizes = format!("stores of {}", byte_sizes(sizes));
    report.cost("A push of one record", &sizes, Unit::Time, FLAT, &push);
    report.cost(
        "A read of ten records at a random offset",
        &sizes,
        Unit::Time,
        FLAT,
        &read,
    );
    Ok(())
}

pub fn tail(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = bench.two_sizes(DEFAULT_FLUSH_BYTES);
    let [slowest, over_calm, over_median] = alternate(bench, &sizes, |&flush_bytes| {
        let [_, calm] = push_times(bench, None)?;
        let [median, slowest] = push_times(bench, Some(flush_bytes))?;
        Ok([slowest, slowest / calm, slowest / median])
    })?;
    let sizes = format!("flushes of {}", byte_sizes(sizes));
    let cost = "99th percentile of a push during flushes, 64 clients";
    report.cost(cost, &sizes, Unit::Time, Limit::None, &slowest);
    let cost = "The same, over the 99th percentile without flushes";
    report.cost(cost, &sizes, Unit::Times, Limit::AtMost(3.0), &over_calm);
    report.cost(
        "The same, over the median",
        &sizes,
        Unit::Times,
        Limit::None,
        &over_median,
    );
    Ok(())
}

pub fn beside_bulk(bench: &Bench, report: &mut Report) -> Result<()> {
    let records = bench.scaled(LARGE_BODY_BYTES) as usize / (bench.data.mean_bytes() + 1);
    let body = bench.data.lines(records);
    let clients = [1, Load::MANY.clients];
    let [slowest, over_calm] = alternate(bench, &clients, |&clients| {
        let load = Load { clients, batch: 1 };
        let calm = slowest_beside(bench, load, None)?;
        let slowest = slowest_beside(bench, load, Some(&body))?;
        eprintln!("  99th percentiles: {calm:.4} s alone, and {slowest:.4} s beside them");
        Ok([slowest, slowest / calm])
    })?;
    let sizes = counts(clients, "clients");
    let megabytes = number(body.len() as f64 / 1e6);
    let cost = format!("99th percentile of a small push beside bodies of {megabytes} MB");
    report.cost(&cost, &sizes, Unit::Time, Limit::None, &slowest);
    let cost = "The same, over the 99th percentile without them";
    report.cost(cost, &sizes, Unit::Times, Limit::AtMost(3.0), &over_calm);
    Ok(())
}

/// The 99th percentile of `load`, while one more client pushes `body` to another store without a pause.
fn slowest_beside(bench: &Bench, load: Load, body: Option<&str>) -> Result<f64> {
    let folder = bench.folder()?;
    let server = Server::start(bench, folder.path(), &[])?;
    thread::scope(|scope| {
        let small = scope.spawn(|| server.load(bench, load, bench.duration));
        while let Some(body) = body.filter(|_| !small.is_finished()) {
            server.push("large", body)?;
        }
        let outcome = small.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        Ok(outcome.slowest_percent)
    })
}

fn median_seconds(mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = Samples::default();
    for _ in 0..CALLS {
        times.add(seconds(&mut call)?);
    }
    Ok(times.median())
}

/// The median and the 99th percentile, with flushes of this size or with none.
fn push_times(bench: &Bench, flush_bytes: Option<u64>) -> Result<[f64; 2]> {
    let folder = bench.folder()?;
    let size = flush_bytes.unwrap_or(GB).to_string();
    let server = Server::start(bench, folder.path(), &["--flush-bytes", &size])?;
    // Long enough for several flushes, and for the log to give back a segment.
    let duration = bench.duration * if flush_bytes.is_some() { 4 } else { 1 };
    let outcome = server.load(bench, Load::MANY, duration)?;
    let objects = server.figure(STORE, "objects")?;
    match flush_bytes {
        Some(_) => ensure!(
            objects > 0,
            "the round ended before its first flush; raise --seconds"
        ),
        None => ensure!(objects == 0, "the calm round had a flush; lower --seconds"),
    }
    Ok([outcome.median, outcome.slowest_percent])
}
