//! The Python package of this checkout, under the `python3` on `PATH`.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use super::STORE;
use crate::{
    bench::Bench,
    measure::{Contender, Role, race},
    process,
    report::{Report, Unit},
    servers::{Server, redis},
};

const RECORDS: u64 = 100_000;

/// Each job's text goes between these two. It finds its server's address, or a file's path, in `target`.
const START: &str = "
import json, logging, sys, time, bucketlog, redis
store, target = sys.argv[1:3]
records = [json.loads(line) for line in open(sys.argv[3], 'rb')]
def log_to(handler):
    logger = logging.Logger('shop')
    logger.addHandler(handler)
    for number in range(len(records)):
        logger.info('served %d items', number, extra={'user': number})
    handler.close()
start = time.perf_counter()
";
const END: &str = "
print(len(records) / (time.perf_counter() - start))
";

const PRODUCER: &str = "
with bucketlog.Client(target) as client, client.producer(store) as producer:
    for record in records:
        producer.send(record)
";

const PIPELINE: &str = "
pipeline = redis.Redis('127.0.0.1', int(target)).pipeline(transaction=False)
for number, record in enumerate(records, 1):
    pipeline.xadd(store, {'record': json.dumps(record)})
    if number % 1000 == 0:
        pipeline.execute()
pipeline.execute()
";

pub fn producer(bench: &Bench, report: &mut Report) -> Result<()> {
    let field = vec![
        Contender::ours(|| with_server(bench, PRODUCER)),
        Contender::new("redis-py, 1 × 1,000", Role::Peer, || {
            let server = redis::Server::start(bench)?;
            let rate = run(bench, PIPELINE, &server.port)?;
            check_count(bench, server.count()?).map(|()| rate)
        }),
    ];
    let work = "Single records through Python's producer";
    report.race(work, Unit::Rate, 2.0, &race(bench, field)?);
    Ok(())
}

pub fn handler(bench: &Bench, report: &mut Report) -> Result<()> {
    let field = vec![
        Contender::ours(|| with_server(bench, "log_to(bucketlog.Handler(store, target))")),
        Contender::new("`FileHandler`", Role::Peer, || {
            let folder = bench.folder()?;
            let file = folder.path().join("shop.log");
            run(
                bench,
                "log_to(logging.FileHandler(target))",
                &file.to_string_lossy(),
            )
        }),
    ];
    report.race(
        "Python's logging handler",
        Unit::Rate,
        0.5,
        &race(bench, field)?,
    );
    Ok(())
}

fn with_server(bench: &Bench, job: &str) -> Result<f64> {
    let folder = bench.folder()?;
    let server = Server::start(bench, folder.path(), &[])?;
    let rate = run(bench, job, &server.url)?;
    check_count(bench, server.figure(STORE, "count")?).map(|()| rate)
}

fn check_count(bench: &Bench, stored: u64) -> Result<()> {
    let sent = bench.scaled(RECORDS);
    ensure!(
        stored == sent,
        "{sent} records were sent, but {stored} are stored"
    );
    Ok(())
}

/// Gives the job's records a second.
fn run(bench: &Bench, job: &str, target: &str) -> Result<f64> {
    let folder = bench.folder()?;
    let records = folder.path().join("records.jsonl");
    fs::write(&records, bench.data.lines(bench.scaled(RECORDS) as usize))?;
    let package = Path::new(env!("CARGO_MANIFEST_DIR")).join("../clients/python/src");
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", package);
    python.args(["-c", &[START, job, END].concat(), STORE, target]);
    let printed = process::output(python.arg(records));
    let printed =
        printed.context("the job did not run; python3 needs `pip install httpx2 redis hiredis`")?;
    Ok(printed.trim().parse()?)
}
