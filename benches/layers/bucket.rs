use bucketlog::bucket::{Bucket, DirectoryBucket};
use bucketlog_benches::random_bytes;
use bytes::Bytes;
use criterion::{BatchSize, Criterion, Throughput};

use crate::Rig;

const KEY: &str = "events/object";
const OBJECT_BYTES: u64 = 4 << 20;

pub fn bench(criterion: &mut Criterion, rig: &Rig) {
    let mut group = criterion.benchmark_group("bucket");
    let folder = rig.folder();
    let bucket = DirectoryBucket::new(folder.path());
    let body = Bytes::from(random_bytes(OBJECT_BYTES as usize));
    let put = || rig.run(bucket.put_new(KEY, body.clone()));
    put();

    for (name, len) in [("get/64KiB", 64 << 10), ("get/4MiB", OBJECT_BYTES)] {
        group.throughput(Throughput::Bytes(len));
        group.bench_function(name, |bencher| {
            bencher.iter(|| rig.run(bucket.get(KEY, Some(0..len))).unwrap());
        });
    }
    group.bench_function("put_new/4MiB", |bencher| {
        let free_the_key = || rig.run(bucket.delete(&[KEY.to_owned()]));
        bencher.iter_batched(free_the_key, |()| put(), BatchSize::PerIteration);
    });
}
