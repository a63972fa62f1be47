//! Any sequence of calls agrees with a list of records for each store.

use std::collections::BTreeMap;

use bucketlog::{Clock, Codec, ErrorKind, Options, ReadOptions};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::{
    gates::{DELETE_STEPS, PERSIST_STEPS, Step},
    rig::{PAST_THE_LEASE, Rig, SECOND, lines, range},
};

type Name = &'static str;

#[derive(Debug, Clone)]
enum Call {
    Push(Name, u64),
    Seal(Name),
    Flush(Name),
    /// Persists the sealed batches as far as this step.
    PersistUpTo(Name, Step),
    Read(Name, u64, u64),
    Delete(Name, Option<Step>),
    Trim(Name, u64),
    MoveClock(i32),
    Tick,
    Reopen {
        codec: Codec,
        loses_reporting: bool,
    },
}

fn call() -> impl Strategy<Value = Call> {
    let name = || select(&["a", "a", "ab"][..]);
    prop_oneof![
        8 => (name(), prop_oneof![20 => 0..20_u64, 1 => 3000..4000_u64]).prop_map(|(name, count)| Call::Push(name, count)),
        3 => name().prop_map(Call::Seal),
        2 => name().prop_map(Call::Flush),
        4 => (name(), select(&PERSIST_STEPS[..])).prop_map(|(name, step)| Call::PersistUpTo(name, step)),
        4 => (name(), 0..80_u64, 0..80_u64).prop_map(|(name, offset, limit)| Call::Read(name, offset, limit)),
        1 => (name(), prop::option::of(select(&DELETE_STEPS[..]))).prop_map(|(name, step)| Call::Delete(name, step)),
        1 => (name(), 0..60_u64).prop_map(|(name, before)| Call::Trim(name, before)),
        2 => (-100..200).prop_map(Call::MoveClock),
        2 => Just(Call::Tick),
        2 => (select(&[Codec::Snappy, Codec::Zstd][..]), prop::bool::weighted(0.3))
            .prop_map(|(codec, loses_reporting)| Call::Reopen { codec, loses_reporting }),
    ]
}

#[derive(Default)]
struct Store {
    records: Vec<u64>,
    first_offset: u64,
}

impl Store {
    fn read(&self, offset: u64, limit: u64) -> Result<String, ErrorKind> {
        if offset < self.first_offset {
            return Err(ErrorKind::Trimmed);
        }
        Ok(self
            .records
            .iter()
            .skip(offset as usize)
            .take(limit as usize)
            .map(|&n| lines(n..n + 1))
            .collect())
    }
}

#[derive(Default)]
struct Model {
    stores: BTreeMap<Name, Store>,
    generations: BTreeMap<Name, u64>,
    next_number: u64,
}

impl Model {
    async fn apply(&mut self, call: Call, mut rig: Rig) -> Rig {
        match call {
            Call::Push(name, count) => {
                *self.generations.entry(name).or_default() +=
                    u64::from(!self.stores.contains_key(name));
                let (store, numbers) = (
                    self.stores.entry(name).or_default(),
                    self.next_number..self.next_number + count,
                );
                assert_eq!(
                    rig.push(name, numbers.clone()).await,
                    store.records.len() as u64
                );
                store.records.extend(numbers);
                self.next_number += count;
            }
            Call::Seal(name) => rig.seal(name).await,
            Call::Flush(name) => {
                assert_eq!(
                    rig.store.flush(name).await.is_ok(),
                    self.stores.contains_key(name)
                );
                assert!(
                    rig.store
                        .info(name)
                        .await
                        .ok()
                        .is_none_or(|info| info.buffered == 0)
                );
            }
            Call::PersistUpTo(name, step) => {
                rig.gates.fail(step, "");
                rig.store.persist(name).await.ok();
            }
            Call::Read(name, offset, limit) => {
                let expected = self
                    .stores
                    .get(name)
                    .map_or(Err(ErrorKind::NotFound), |store| store.read(offset, limit));
                assert_eq!(
                    rig.try_read(name, range(offset, limit))
                        .await
                        .map_err(|error| error.kind()),
                    expected
                );
            }
            Call::Delete(name, stops_at) => {
                stops_at
                    .into_iter()
                    .for_each(|step| rig.gates.fail(step, ""));
                let (existed, outcome) = (
                    self.stores.remove(name).is_some(),
                    rig.store.delete(name).await,
                );
                assert!(outcome == Ok(existed) || (outcome.is_err() && stops_at.is_some()));
            }
            Call::Trim(name, before) => {
                let store = self
                    .stores
                    .get_mut(name)
                    .filter(|store| before <= store.records.len() as u64);
                let expected = store.map(|store| {
                    store.first_offset = store.first_offset.max(before);
                    store.first_offset.into()
                });
                assert_eq!(rig.store.trim(name, before).await.ok(), expected);
            }
            Call::MoveClock(seconds @ ..0) => rig
                .clock
                .set(rig.clock.now().minus(seconds.unsigned_abs() * SECOND)),
            Call::MoveClock(seconds) => rig.clock.advance(seconds.unsigned_abs() * SECOND),
            Call::Tick => rig.store.tick().await.unwrap(),
            Call::Reopen {
                codec,
                loses_reporting,
            } => {
                rig.machine.options = rig.options.clone().codec(codec);
                if loses_reporting {
                    rig.machine.reporting_log = Default::default();
                }
                rig = rig.crash().await;
            }
        }
        // What a push began in the background ends here, before the next call fails a step.
        tokio::time::sleep(SECOND).await;
        rig.gates.mend();
        rig
    }

    async fn check_counts(&self, rig: &Rig) {
        let infos = rig.store.list(None, 9).await.unwrap();
        let found: Vec<_> = infos
            .iter()
            .map(|info| {
                (
                    &*info.name,
                    info.generation.get(),
                    info.first_offset.get(),
                    info.count,
                )
            })
            .collect();
        let stores = self.stores.iter();
        let expected: Vec<_> = stores
            .map(|(name, store)| {
                (
                    *name,
                    self.generations[name],
                    store.first_offset,
                    store.records.len() as u64,
                )
            })
            .collect();
        assert_eq!(found, expected);
    }

    /// Once all is flushed, the bucket alone holds the model, and nothing else.
    async fn check_bucket(&self, rig: &Rig) {
        rig.clock.advance(10 * PAST_THE_LEASE);
        rig.store.flush_all().await.unwrap();
        assert_eq!(rig.store.verify(None).await.unwrap().findings, []);
        let from_the_bucket = rig
            .reader()
            .verify(None)
            .await
            .ok()
            .map(|verification| verification.findings);
        let was_pushed_to = !self.generations.is_empty();
        assert_eq!(from_the_bucket, was_pushed_to.then(Vec::new));
        for (name, store) in self
            .stores
            .iter()
            .filter(|(_, store)| !store.records.is_empty())
        {
            let expected = store.read(store.first_offset, u64::MAX).unwrap();
            assert_eq!(rig.read(name).await, expected);
            let alone = rig
                .reader()
                .get_stream(name, ReadOptions::default())
                .await
                .unwrap();
            assert_eq!(alone.read_to_end().await.unwrap(), expected.as_bytes());
            let (own, alone) = (
                rig.store.info(name).await.unwrap(),
                rig.reader().info(name).await.unwrap(),
            );
            assert_eq!(
                (own.objects, own.stored_bytes, own.fields),
                (alone.objects, alone.stored_bytes, alone.fields)
            );
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_store_agrees_with_a_list_of_records(calls in prop::collection::vec(call(), 1..60)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let (mut model, mut rig) = (Model::default(), Rig::with(Options::default().timer(false).flush_bytes(400)).await);
            for call in calls {
                rig = model.apply(call, rig).await;
                model.check_counts(&rig).await;
            }
            model.check_bucket(&rig).await;
        });
    }
}
