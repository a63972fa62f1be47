use std::sync::Arc;

use bucketlog::{
    StoreName, SystemClock,
    buffer::{Buffer, Limits, LocalBuffer, Push},
};
use criterion::{Criterion, Throughput};
use futures_util::future::try_join_all;

use crate::Rig;

pub fn bench(criterion: &mut Criterion, rig: &Rig) {
    let mut group = criterion.benchmark_group("buffer");
    let store: StoreName = "events".parse().unwrap();
    let new_buffer = || {
        let folder = rig.folder();
        (
            rig.run(LocalBuffer::open(&folder, Arc::new(SystemClock))),
            folder,
        )
    };
    let push = Push::from(rig.records(1));
    let push_at_once = |buffer: &LocalBuffer, count| {
        let pushes = (0..count).map(|_| buffer.push(&store, &push, Limits::default()));
        rig.run(try_join_all(pushes))
    };

    for count in [1, 64] {
        group.throughput(Throughput::Elements(count));
        group.bench_function(format!("push/{count}-at-once"), |bencher| {
            let (buffer, _folder) = &new_buffer();
            bencher.iter(|| push_at_once(buffer, count));
            rig.run(buffer.close());
        });
    }

    let (buffer, _folder) = &new_buffer();
    push_at_once(buffer, 1000);
    let batch = rig.run(buffer.prepare_to_persist(&store)).unwrap();
    group.throughput(Throughput::Elements(1000));
    group.bench_function("get_contents", |bencher| {
        bencher.iter(|| rig.run(buffer.get_contents(&batch)).unwrap());
    });
    rig.run(buffer.close());
}
