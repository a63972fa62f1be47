//! How long a server takes to start, as its catalog grows.

use std::time::Instant;

use anyhow::{Result, ensure};
use bucketlog::{Embedded, Options, Records};
use futures_util::future::try_join_all;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::STORE;
use crate::{
    bench::Bench,
    measure::alternate,
    report::{Limit, Report, Unit, counts},
    servers::Server,
};

/// The objects are spread over this many stores, which share their syncs while they are written.
const STORES: u64 = 50;

/// Each round ends with a kill, so all but the first start as after a crash.
pub fn start(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = bench.two_sizes(100_000);
    let filled = |objects| anyhow::Ok((with_objects(bench, objects / STORES)?, objects / STORES));
    let [times] = alternate(
        bench,
        &[filled(sizes[0])?, filled(sizes[1])?],
        |(folder, each)| {
            let start = Instant::now();
            let server = Server::start(bench, folder.path(), &[])?;
            let objects = server.figure(&format!("{STORE}-0"), "objects")?;
            let elapsed = start.elapsed().as_secs_f64();
            ensure!(
                objects == *each,
                "a store has {objects} objects, and should have {each}"
            );
            Ok([elapsed])
        },
    )?;
    let cost = "From starting a server to its first answer";
    report.cost(
        cost,
        &counts(sizes, "objects"),
        Unit::Time,
        Limit::AtMost(1.0),
        &times,
    );
    Ok(())
}

fn with_objects(bench: &Bench, each: u64) -> Result<TempDir> {
    let folder = bench.folder()?;
    let record = Records::parse(bench.data.typical())?;
    Runtime::new()?.block_on(async {
        let options = Options::default().flush_bytes(1);
        let store = Embedded::new(folder.path().join("data"))
            .open(options)
            .await?;
        let fill = async |number| {
            let name = format!("{STORE}-{number}");
            for _ in 0..each {
                store.push(&name, record.clone()).await?;
            }
            store.flush(&name).await
        };
        try_join_all((0..STORES).map(fill)).await?;
        store.close().await
    })?;
    Ok(folder)
}
