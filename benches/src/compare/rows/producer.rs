//! Single records from one process, through the client's producer.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bucketlog_client::Client;

use super::STORE;
use crate::{
    bench::Bench,
    measure::{Contender, Role, race},
    report::{Report, Unit},
    servers::{Load, Server, redis},
};

/// So many records go between two looks at the clock.
const STRIDE: usize = 1000;

pub fn single_records(bench: &Bench, report: &mut Report) -> Result<()> {
    // Redis syncs after each pass over its connections, so it also runs with many, still from one process.
    let pipelined = |name, clients, batch| {
        let load = Load { clients, batch };
        Contender::new(name, Role::Peer, move || redis::round(bench, load))
    };
    let field = vec![
        Contender::ours(|| ours(bench)),
        pipelined("Redis, 1 × 1,000", 1, 1000),
        pipelined("Redis, 50 × 100", 50, 100),
    ];
    let work = "Single records from one process, through the producer";
    report.race(work, Unit::Rate, 3.0, &race(bench, field)?);
    Ok(())
}

/// Records a second into a new server, until each has been told its offset.
fn ours(bench: &Bench) -> Result<f64> {
    let folder = bench.folder()?;
    let server = Server::start(bench, folder.path(), &[])?;
    // One thread, as `redis-benchmark` has.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let (sent, time) = runtime.block_on(produce(bench, &server.url))?;
    let stored = server.figure(STORE, "count")?;
    ensure!(
        stored == sent,
        "{sent} records were sent, but {stored} are stored"
    );
    Ok(sent as f64 / time.as_secs_f64())
}

async fn produce(bench: &Bench, url: &str) -> Result<(u64, Duration)> {
    let producer = Client::new(url).await?.producer(STORE).await?;
    let mut records = bench.data.records().iter().cycle();
    let (start, mut receipts) = (Instant::now(), Vec::new());
    while start.elapsed() < bench.duration {
        for record in records.by_ref().take(STRIDE) {
            receipts.push(producer.send_json(record).await?);
        }
    }
    let sent = receipts.len() as u64;
    for (due, receipt) in (0..).zip(receipts) {
        let offset = receipt.await?.get();
        ensure!(offset == due, "record {due} was told offset {offset}");
    }
    Ok((sent, start.elapsed()))
}
