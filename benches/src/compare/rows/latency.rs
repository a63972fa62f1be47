//! The time of single calls.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use bucketlog::{Options, Records};

use super::{GB, STORE, library::Library};
use crate::{
    bench::Bench,
    measure::{Samples, alternate, seconds},
    report::{Limit, Report, Unit, byte_sizes},
    servers::{Load, Server},
};

const CALLS: usize = 500;
/// A cost that grows less than this, for ten times the records, does not depend on them.
const FLAT: Limit = Limit::Growth(1.25);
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
    let duration = bench.duration * if flush_bytes.is_some() { 2 } else { 1 };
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
