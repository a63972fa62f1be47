use bucketlog::Records;
use criterion::{Criterion, Throughput};

use crate::Rig;

pub fn bench(criterion: &mut Criterion, rig: &Rig) {
    let mut group = criterion.benchmark_group("records");
    for (name, lines) in [
        ("check/1", rig.data.lines(1)),
        ("check/1000", rig.data.lines(1000)),
        (
            "check/nested",
            include_str!("../../examples/earthquakes.jsonl").to_owned(),
        ),
    ] {
        group.throughput(Throughput::Bytes(lines.len() as u64));
        group.bench_function(name, |bencher| {
            bencher.iter(|| Records::parse(&lines).unwrap())
        });
    }
}
