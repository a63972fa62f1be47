//! What the store asks of its bucket, and how it bears a slow one.

use std::time::Duration;

use anyhow::{Context, Result};
use bucketlog::Options;

use super::{GB, library::Library};
use crate::{
    bench::Bench,
    measure::{Samples, alternate, seconds},
    report::{Limit, Report, Unit, byte_sizes},
};

const DELAY: Duration = Duration::from_millis(50);
/// Somewhat more than a full object, at the default size to flush at.
const FULL_OBJECT: u64 = 17_000_000;

pub fn short_read(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = [FULL_OBJECT / 10, FULL_OBJECT];
    let (small, large) = (cost_of_ten(bench, sizes[0])?, cost_of_ten(bench, sizes[1])?);
    for (figure, unit, most) in [(0, "GETs", 2.0), (1, "KiB", 256.0)] {
        report.cost(
            "Ten records from the middle of an object",
            &format!("objects of {}", byte_sizes(sizes)),
            Unit::Plain(unit),
            Limit::AtMost(most),
            &[small[figure], large[figure]].map(Samples::one),
        );
    }
    Ok(())
}

pub fn slow(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = bench.two_sizes(GB);
    let [push, read] = alternate(bench, &sizes, |&bytes| {
        let near = push_and_read(bench, bytes, Duration::ZERO)?;
        let far = push_and_read(bench, bytes, DELAY)?;
        eprintln!("  {bytes} bytes: push and read took {near:.2?} s, and delayed {far:.2?} s");
        Ok([near[0] / far[0], near[1] / far[1]])
    })?;
    for (work, kept) in [("a bulk push", push), ("a full read", read)] {
        let cost = format!("Speed of {work}, with 50 ms added to each bucket request");
        report.cost(
            &cost,
            &byte_sizes(sizes),
            Unit::Times,
            Limit::AtLeast(0.5),
            &kept,
        );
    }
    Ok(())
}

/// The GETs and KiB of a read from one object of `bytes`, by a store that has nothing cached.
fn cost_of_ten(bench: &Bench, bytes: u64) -> Result<[f64; 2]> {
    let folder = bench.folder()?;
    let options = Options::default().flush_bytes(2 * bytes).timer(false);
    let writer = Library::open(folder.path(), options.clone(), Duration::ZERO)?;
    let middle = writer.fill(bench, bytes)? / 2 + 123;
    writer.close()?;

    let reader = Library::open(folder.path(), options, Duration::ZERO)?;
    let gets = || {
        let requests = reader.runtime.block_on(reader.store.status())?.requests;
        let found = requests
            .into_iter()
            .find(|totals| totals.operation == "get");
        found.context("the store counts no GETs")
    };
    let before = gets()?;
    reader.read(middle..middle + 10)?;
    let after = gets()?;
    reader.close()?;
    Ok([
        (after.requests - before.requests) as f64,
        (after.bytes - before.bytes) as f64 / 1024.0,
    ])
}

/// The seconds that each takes.
fn push_and_read(bench: &Bench, bytes: u64, delay: Duration) -> Result<[f64; 2]> {
    let folder = bench.folder()?;
    let open = || Library::open(folder.path(), Options::default(), delay);
    let writer = open()?;
    // Claiming the bucket and creating the store happen once, and are no part of the speed.
    let mut count = writer.fill(bench, 1)?;
    let push = seconds(|| writer.fill(bench, bytes).map(|pushed| count += pushed))?;
    writer.close()?;
    let reader = open()?;
    let read = seconds(|| reader.read(0..count))?;
    reader.close()?;
    Ok([push, read])
}
