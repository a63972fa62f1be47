//! Criterion benchmarks of each layer alone, from the lowest up: `cargo bench -- log/`.
//!
//! `BENCH_DATA` names a folder with `birdstrikes.jsonl`, and `BENCH_SCRATCH` one on the disk to use.

mod bucket;
mod buffer;
mod formats;
mod log;
mod records;
mod reporting;
mod store;

use std::{env, path::PathBuf};

use bucketlog::Records;
use bucketlog_benches::{Data, SCRATCH};
use criterion::Criterion;
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// What every layer's benchmarks are handed.
struct Rig {
    data: Data,
    runtime: Runtime,
}

impl Rig {
    fn folder(&self) -> TempDir {
        let scratch = env::var_os("BENCH_SCRATCH").unwrap_or(SCRATCH.into());
        TempDir::with_prefix_in("bucketlog-bench-", scratch).unwrap()
    }

    fn records(&self, count: usize) -> Records {
        Records::parse(self.data.lines(count)).unwrap()
    }

    /// Waits for a call that must succeed.
    fn run<T>(&self, call: impl Future<Output = bucketlog::Result<T>>) -> T {
        self.runtime.block_on(call).unwrap()
    }
}

fn main() -> anyhow::Result<()> {
    let rig = Rig {
        data: Data::load(env::var_os("BENCH_DATA").map(PathBuf::from).as_deref())?,
        runtime: Runtime::new()?,
    };
    let mut criterion = Criterion::default().configure_from_args();
    for layer in [
        log::bench,
        records::bench,
        buffer::bench,
        reporting::bench,
        bucket::bench,
        store::bench,
        formats::bench,
    ] {
        layer(&mut criterion, &rig);
    }
    criterion.final_summary();
    Ok(())
}
