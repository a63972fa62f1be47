use bucketlog::{
    Generation, ObjectKey, OffsetRange, StoreName, Timestamp,
    reporting::{LocalReporting, PersistedObject, Reporting},
};
use criterion::Criterion;

use crate::Rig;

const OBJECTS: u64 = 1000;

pub fn bench(criterion: &mut Criterion, rig: &Rig) {
    let mut group = criterion.benchmark_group("reporting");
    let store: StoreName = "events".parse().unwrap();
    let folder = rig.folder();
    let reporting = rig.run(LocalReporting::open(folder.path()));
    let records = rig.records(1);
    let range = |object: u64| OffsetRange::starting_at((object * 100).into(), 100);
    let mut objects = 0;
    let mut commit = || {
        let key = ObjectKey::new(store.clone(), Generation::FIRST, range(objects));
        rig.run(reporting.before_persist(&key));
        let object = PersistedObject::new(key, 4096, Timestamp::default());
        rig.run(reporting.after_persist(&object, records.fields()));
        objects += 1;
    };
    (0..OBJECTS).for_each(|_| commit());

    let mut random = fastrand::Rng::with_seed(1);
    group.bench_function("get_objects", |bencher| {
        let mut somewhere = || range(random.u64(..OBJECTS));
        bencher.iter(|| rig.run(reporting.get_objects(&store, Generation::FIRST, somewhere(), 1)));
    });
    group.bench_function("get_store", |bencher| {
        bencher.iter(|| rig.run(reporting.get_store(&store)).unwrap());
    });
    group.bench_function("commit", |bencher| bencher.iter(&mut commit));
    rig.run(reporting.close());
}
