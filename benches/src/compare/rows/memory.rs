//! Peak resident memory. It varies little and takes long, so each size runs once.

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};

use super::{GB, STORE, file::Input};
use crate::{
    bench::Bench,
    measure::{Samples, on_threads},
    process,
    report::{Limit, Report, Unit, byte_sizes, counts},
    servers::Server,
};

const BATCH: usize = 1000;
const CLIENTS: u64 = 16;

pub fn file(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = bench.two_sizes(10 * GB);
    let (small, large) = (
        push_and_read(bench, sizes[0])?,
        push_and_read(bench, sizes[1])?,
    );
    add(report, "`push`", &byte_sizes(sizes), [small[0], large[0]]);
    add(report, "`read`", &byte_sizes(sizes), [small[1], large[1]]);
    Ok(())
}

pub fn backlog(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = bench.two_sizes(2 * GB);
    let peaks = [outage(bench, sizes[0])?, outage(bench, sizes[1])?];
    add(
        report,
        "a server that builds up a backlog and drains it",
        &byte_sizes(sizes),
        peaks,
    );
    Ok(())
}

pub fn stores(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = bench.two_sizes(10_000);
    let peaks = [
        active_stores(bench, sizes[0])?,
        active_stores(bench, sizes[1])?,
    ];
    add(
        report,
        "a server with many active stores",
        &counts(sizes, "stores"),
        peaks,
    );
    Ok(())
}

fn add(report: &mut Report, of: &str, sizes: &str, peaks: [f64; 2]) {
    let cost = format!("Peak memory of {of}");
    report.cost(
        &cost,
        sizes,
        Unit::Plain("MiB"),
        Limit::AtMost(200.0),
        &peaks.map(Samples::one),
    );
}

fn push_and_read(bench: &Bench, bytes: u64) -> Result<[f64; 2]> {
    let (input, folder) = (Input::new(bench, bytes)?, bench.folder()?);
    let (dir, figure) = (folder.path().join("data"), folder.path().join("peak"));
    let peak_of = |run: &dyn Fn(&mut Command) -> Result<()>| -> Result<f64> {
        // A child's peak begins at its parent's, so the parent must be a small program.
        let time = [
            "time",
            "--format=%M",
            "--output",
            figure.to_str().context("--scratch is not UTF-8")?,
        ];
        run(&mut bench.bucketlog_under(&time, &dir)?)?;
        Ok(fs::read_to_string(&figure)?.trim().parse::<f64>()? / 1024.0)
    };
    let push = peak_of(&|command| {
        process::output(command.args(["push", STORE]).arg(&input.path)).map(drop)
    })?;
    input.check_persisted(bench, &dir)?;
    let read = peak_of(&|command| input.check_printed_by(command.args(["read", STORE])))?;
    Ok([push, read])
}

fn outage(bench: &Bench, bytes: u64) -> Result<f64> {
    let folder = bench.folder()?;
    let server = Server::start(bench, folder.path(), &[])?;
    let lines = bench.data.lines(BATCH);
    server.push(STORE, &lines)?;
    server.flush(STORE)?;

    // A file in the place of the store's folder makes every put fail.
    let objects = folder.path().join("data/objects").join(STORE);
    let aside = folder.path().join("aside");
    fs::rename(&objects, &aside)?;
    fs::write(&objects, "")?;
    let pushes = bytes.div_ceil(lines.len() as u64);
    at_once(4, pushes, |_| server.push(STORE, &lines))?;
    let records = pushes * BATCH as u64;
    ensure!(
        server.figure(STORE, "buffered")? == records,
        "the backlog is not what was pushed"
    );

    fs::remove_file(&objects)?;
    fs::rename(&aside, &objects)?;
    server.flush(STORE)?;
    let persisted = server.figure(STORE, "persisted")?;
    ensure!(
        persisted == records + BATCH as u64,
        "the backlog did not drain"
    );
    server.daemon.peak_memory()
}

/// Every store has an object in the bucket, and an open batch.
fn active_stores(bench: &Bench, stores: u64) -> Result<f64> {
    let folder = bench.folder()?;
    let server = Server::start(bench, folder.path(), &[])?;
    let lines = bench.data.lines(10);
    at_once(CLIENTS, stores, |number| {
        let store = format!("{STORE}-{number}");
        server.push(&store, &lines)?;
        server.flush(&store)?;
        server.push(&store, &lines)?;
        ensure!(
            server.figure(&store, "count")? == 20,
            "{store} lacks records"
        );
        Ok(())
    })?;
    server.daemon.peak_memory()
}

/// Shares the numbers below `count` among `clients` threads.
fn at_once(clients: u64, count: u64, work: impl Fn(u64) -> Result<()> + Sync) -> Result<()> {
    on_threads(clients, |client| {
        (client..count)
            .step_by(clients as usize)
            .try_for_each(&work)
    })
    .map(drop)
}
