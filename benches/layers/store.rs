use bucketlog::{Codec, Embedded, Options, ReadOptions};
use criterion::{Criterion, Throughput};

use crate::Rig;

const RECORDS: u64 = 8000;

pub fn bench(criterion: &mut Criterion, rig: &Rig) {
    let mut group = criterion.benchmark_group("store");
    for (name, codec) in [("snappy", Codec::Snappy), ("zstd", Codec::Zstd)] {
        let folder = rig.folder();
        let store = rig.run(Embedded::new(&folder).open(Options::default().codec(codec)));
        let (one, many) = (rig.records(1), rig.records(RECORDS as usize));
        let push_and_flush = |name| {
            rig.run(store.push(name, many.clone()));
            rig.run(store.flush(name));
        };
        let read = |options| {
            rig.run(async { store.get_stream("read", options).await?.read_to_end().await })
        };
        push_and_flush("read");

        group.throughput(Throughput::Elements(1));
        group.bench_function(format!("{name}/push-one"), |bencher| {
            bencher.iter(|| rig.run(store.push("single", one.clone())));
        });
        group.bench_function(format!("{name}/read-ten"), |bencher| {
            bencher.iter(|| read(ReadOptions::default().offset(RECORDS / 2).limit(10)));
        });
        group.throughput(Throughput::Bytes(many.lines().len() as u64));
        group.bench_function(format!("{name}/push-and-flush"), |bencher| {
            bencher.iter(|| push_and_flush("bulk"));
        });
        group.bench_function(format!("{name}/read-all"), |bencher| {
            bencher.iter(|| read(ReadOptions::default()));
        });
        rig.run(store.close());
    }
}
