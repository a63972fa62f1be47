use std::{sync::Arc, time::Duration};

use bucketlog_s3::MemoryBucket;
use bucketlog_seglog::contract;
use bucketlog_slotlog::{Options, SlotLog};
use tokio::runtime::Runtime;

fn open(runtime: &Runtime, bucket: &MemoryBucket, options: &Options) -> SlotLog {
    let options = options.clone().interval(Duration::ZERO);
    (runtime.block_on(SlotLog::open(Arc::new(bucket.clone()), "log", options))).unwrap()
}

#[test]
fn it_keeps_the_contract_with_rare_checkpoints_and_with_constant_ones() {
    let runtime = Runtime::new().unwrap();
    for options in [
        Options::default(),
        Options::default().checkpoint_age(Duration::ZERO),
    ] {
        contract::check(|| open(&runtime, &MemoryBucket::new(), &options));
        let bucket = MemoryBucket::new();
        contract::check_reopening(|| open(&runtime, &bucket, &options));
    }
}

#[test]
fn so_does_a_lane() {
    let (runtime, mut owners) = (Runtime::new().unwrap(), Vec::new());
    contract::check(|| {
        owners.push(open(&runtime, &MemoryBucket::new(), &Options::default()));
        owners.last().unwrap().lane(2).unwrap()
    });
}
