use std::hint::black_box;

use bucketlog_benches::random_bytes;
use bucketlog_seglog::{Compaction, NewEntry, SegmentedLog, Seq, TransactionLog};
use criterion::{BatchSize, Criterion, Throughput};

use crate::Rig;

const ENTRIES: u64 = 100_000;

pub fn bench(criterion: &mut Criterion, rig: &Rig) {
    let mut group = criterion.benchmark_group("log");
    let value = random_bytes(256);
    let new_log = || {
        let folder = rig.folder();
        (SegmentedLog::open(&folder).unwrap(), folder)
    };
    // Each of 1,000 keys is put 100 times.
    let full_log = || {
        let (log, folder) = new_log();
        let keys = Vec::from_iter((0..1000_u64).map(u64::to_le_bytes));
        let batch = Vec::from_iter(keys.iter().map(|key| NewEntry::put(key, &value)));
        for _ in 0..ENTRIES / 1000 {
            log.write_batch(&batch).unwrap();
        }
        (log, folder)
    };

    for size in [1, 1000] {
        group.throughput(Throughput::Elements(size as u64));
        group.bench_function(format!("write/{size}"), |bencher| {
            let (log, _folder) = &new_log();
            let batch = vec![NewEntry::append(b"key", &value); size];
            bencher.iter(|| log.write_batch(&batch).unwrap());
        });
    }

    let (log, _folder) = &full_log();
    let mut random = fastrand::Rng::with_seed(1);
    group.throughput(Throughput::Elements(1));
    group.bench_function("get", |bencher| {
        bencher.iter(|| log.get(Seq::new(random.u64(1..=ENTRIES))).unwrap().unwrap());
    });
    group.throughput(Throughput::Elements(ENTRIES));
    group.bench_function("replay", |bencher| {
        bencher.iter(|| {
            log.fold_left(0, |bytes, entry| bytes + black_box(entry.value).len())
                .unwrap()
        });
    });
    group.sample_size(10).bench_function("compact", |bencher| {
        bencher.iter_batched_ref(
            full_log,
            |(log, _)| log.compact(&Compaction::full()).unwrap(),
            BatchSize::PerIteration,
        );
    });
}
