//! The buffer in the bucket. That bucket is in memory, and answers each request after 30 ms.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bucketlog::{
    Diskless, Options, Records, SequentialStore,
    bucket::{Bucket, MemoryBucket},
};
use futures_util::future::try_join_all;
use tokio::{runtime::Runtime, time::sleep};

use super::{
    GB, STORE,
    library::{Delayed, Library},
};
use crate::{
    bench::Bench,
    measure::{Samples, alternate, seconds},
    report::{Limit, Report, Unit, counts},
};

const DELAY: Duration = Duration::from_millis(30);
/// The default.
const INTERVAL: Duration = Duration::from_millis(100);
const LONE_PUSHES: usize = 7;
const CLIENTS: u64 = 1000;

/// The objects are spread over this many stores.
const STORES: u64 = 50;

fn delayed(bucket: &MemoryBucket, delay: Duration) -> Arc<dyn Bucket> {
    let inner = bucket.clone();
    Arc::new(Delayed { inner, delay })
}

fn open(bucket: &MemoryBucket) -> Result<Library> {
    let (runtime, diskless) = (Runtime::new()?, Diskless::new(delayed(bucket, DELAY)));
    let store = runtime.block_on(diskless.open(Options::default()))?;
    Ok(Library { store, runtime })
}

pub fn lone(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = [1, 100];
    let [time, ratio] = alternate(bench, &sizes, |&count| {
        let (bucket, records) = (
            MemoryBucket::new(),
            Records::parse(bench.data.lines(count as usize))?,
        );
        let (Library { store, runtime }, bare) = (open(&bucket)?, delayed(&bucket, DELAY));
        let (mut pushes, mut puts) = (Samples::default(), Samples::default());
        for number in 0..LONE_PUSHES {
            std::thread::sleep(INTERVAL);
            let push = store.push(STORE, records.clone());
            pushes.add(seconds(|| Ok(runtime.block_on(push).map(drop)?))?);
            let key = format!("_bare/{number}");
            let put = bare.put_new(&key, records.lines().clone());
            puts.add(seconds(|| Ok(runtime.block_on(put).map(drop)?))?);
        }
        Ok([pushes.median(), pushes.median() / puts.median()])
    })?;
    let sizes = counts(sizes, "records");
    let cost = "Buffer in the bucket: a lone push";
    report.cost(cost, &sizes, Unit::Time, Limit::None, &time);
    let cost = "The same, over one request";
    report.cost(cost, &sizes, Unit::Times, Limit::AtMost(1.1), &ratio);
    Ok(())
}

pub fn load(bench: &Bench, report: &mut Report) -> Result<()> {
    let (sizes, record) = ([1, CLIENTS], Records::parse(r#"{"n":1}"#)?);
    let [median, puts] = alternate(bench, &sizes, |&stores| {
        let Library { store, runtime } = open(&MemoryBucket::new())?;
        runtime.block_on(async {
            let (before, began) = (puts_of(&store).await?, Instant::now());
            let client = |number| {
                let (store, record, duration) = (store.clone(), record.clone(), 2 * bench.duration);
                tokio::spawn(async move {
                    let (name, mut times) = (format!("{STORE}-{}", number % stores), Vec::new());
                    // Clients that all began at once would stay in step with the puts.
                    sleep(INTERVAL * number as u32 / CLIENTS as u32).await;
                    while began.elapsed() < duration {
                        let sent = Instant::now();
                        store.push(&name, record.clone()).await?;
                        times.push(sent.elapsed());
                    }
                    anyhow::Ok(times)
                })
            };
            let mut times = Samples::default();
            for client in try_join_all((0..CLIENTS).map(client)).await? {
                (client?.iter()).for_each(|time| times.add(time.as_secs_f64()));
            }
            let puts = (puts_of(&store).await? - before) as f64;
            Ok([times.median(), puts / began.elapsed().as_secs_f64()])
        })
    })?;
    let (sizes, most) = (counts(sizes, "stores"), INTERVAL + DELAY.mul_f64(1.1));
    let cost = "Buffer in the bucket: the median push of 1,000 clients";
    report.cost(
        cost,
        &sizes,
        Unit::Time,
        Limit::AtMost(most.as_secs_f64()),
        &median,
    );
    // One put more or less at the end of a round is no growth.
    let (cost, unit) = ("Their PUTs", Unit::Plain("a second"));
    report.cost(cost, &sizes, unit, Limit::Growth(1.05), &puts);
    Ok(())
}

async fn puts_of(store: &SequentialStore) -> Result<u64> {
    let mut requests = store.status().await?.requests.into_iter();
    let puts = requests.find(|totals| totals.operation == "put");
    Ok(puts.context("the store counts no PUTs")?.requests)
}

pub fn bulk(bench: &Bench, report: &mut Report) -> Result<()> {
    let (bytes, sizes) = (bench.scaled(GB), [2, 8]);
    let [rate, kept] = alternate(bench, &sizes, |&at_once| {
        let folder = bench.folder()?;
        let bucket = delayed(&MemoryBucket::new(), DELAY);
        let on_disk = Library::open_on(folder.path(), Options::default(), bucket)?;
        let time_of = |library: Library| {
            library.fill(bench, 1)?;
            let time = seconds(|| library.fill_by(bench, bytes, at_once as usize).map(drop))?;
            library.close().map(|()| time)
        };
        let times = [time_of(on_disk)?, time_of(open(&MemoryBucket::new())?)?];
        eprintln!("  {at_once} at once: on the disk and in the bucket they took {times:.2?} s");
        Ok([bytes as f64 / times[1], times[0] / times[1]])
    })?;
    let sizes = counts(sizes, "at once");
    let cost = "Buffer in the bucket: bulk pushes to one store, until flushed";
    report.cost(cost, &sizes, Unit::ByteRate, Limit::None, &rate);
    let cost = "The same, over the rate with the buffer on the disk";
    report.cost(cost, &sizes, Unit::Times, Limit::AtLeast(0.5), &kept);
    Ok(())
}

/// Each round ends as a kill does, and the next takes over.
pub fn start(bench: &Bench, report: &mut Report) -> Result<()> {
    let sizes = [1000, bench.scaled(100_000)];
    let filled = |objects| anyhow::Ok((with_objects(bench, objects / STORES)?, objects / STORES));
    let [times] = alternate(
        bench,
        &[filled(sizes[0])?, filled(sizes[1])?],
        |(bucket, each)| {
            let began = Instant::now();
            let Library { store, runtime } = open(bucket)?;
            let objects = runtime.block_on(store.info(&format!("{STORE}-0")))?.objects;
            let elapsed = began.elapsed().as_secs_f64();
            ensure!(
                objects == *each,
                "a store has {objects} objects, and should have {each}"
            );
            Ok([elapsed])
        },
    )?;
    let cost = "Buffer in the bucket: from opening to the first answer";
    report.cost(
        cost,
        &counts(sizes, "objects"),
        Unit::Time,
        Limit::Growth(1.25),
        &times,
    );
    Ok(())
}

fn with_objects(bench: &Bench, each: u64) -> Result<MemoryBucket> {
    let (bucket, record) = (MemoryBucket::new(), Records::parse(bench.data.typical())?);
    Runtime::new()?.block_on(async {
        let diskless = Diskless::new(Arc::new(bucket.clone())).interval(Duration::ZERO);
        let store = diskless
            .open(Options::default().flush_bytes(1).timer(false))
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
    Ok(bucket)
}
