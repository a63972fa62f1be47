//! Any read, of one store or of several, and any count agree with a plain list of parsed records and their times.

mod meaning;
mod read;
mod records;

use std::{collections::BTreeMap, time::Duration};

use bucketlog::{
    Codec, Grouping, Options, ReadStores, Record, Records, StoreSet, Timestamp, query::Remainder,
};
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};
use read::{Given, Read, read};
use records::{Push, pushes_on_a_clock_that_jumps_ahead, pushes_on_any_clock};
use serde_json::Value;

use crate::rig::Rig;

/// The time at which a rig's clock starts.
const START: u64 = 1_700_000_000_000;

/// More than a merged read keeps open.
const STORES: [&str; 11] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"];

pub struct Stored {
    store: &'static str,
    offset: u64,
    at: u64,
    text: String,
    value: Value,
}

/// The records that a store has, and how many of them are persisted.
type Kept = (Vec<Stored>, usize);

/// `trimmed` is in hundredths of the persisted records.
async fn fill(pushes: Vec<Push>, codec: Codec, trimmed: u64) -> (Rig, Vec<Kept>) {
    let rig = Rig::with(Options::default().timer(false).codec(codec)).await;
    let mut stores = BTreeMap::<_, Vec<Stored>>::new();
    for mut push in pushes {
        if push.is_padded {
            (push.records).insert(1, format!(r#"{{"pad":"{}"}}"#, "-".repeat(300_000)));
        }
        let store = STORES[push.store];
        rig.clock.set(Timestamp::from_millis(START + push.at));
        let records = Records::parse(push.records.join("\n")).unwrap();
        rig.store.push(store, records).await.unwrap();
        let stored = stores.entry(store).or_default();
        for text in push.records {
            stored.push(Stored {
                store,
                offset: stored.len() as u64,
                at: push.at,
                value: serde_json::from_str(&text).unwrap(),
                text,
            });
        }
        if push.flushes {
            rig.store.flush(store).await.unwrap();
        }
    }
    (rig.clock).set(Timestamp::from_millis(START) + Duration::from_secs(1));
    let mut kept = Vec::new();
    for (store, mut stored) in stores {
        let persisted = rig.store.info(store).await.unwrap().persisted;
        let first = persisted * trimmed / 100;
        rig.store.trim(store, first).await.unwrap();
        kept.push((
            stored.split_off(first as usize),
            (persisted - first) as usize,
        ));
    }
    (rig, kept)
}

fn compare(read: &Read, given: &[(String, Record)], expected: &[Given<'_>], has_times: bool) {
    let places = given
        .iter()
        .map(|(store, record)| (&**store, record.offset.get(), record.is_match));
    let wanted =
        (expected.iter()).map(|(record, is_match)| (record.store, record.offset, *is_match));
    assert_eq!(Vec::from_iter(places), Vec::from_iter(wanted), "{read:?}");
    for ((_, record), (Stored { at, text, .. }, _)) in given.iter().zip(expected) {
        assert_eq!(
            record.time,
            has_times.then_some(Timestamp::from_millis(START + at))
        );
        assert!(record.json == text, "{read:?}");
    }
}

/// The read breaks off after every `lasts` records, and resumes.
async fn check_one(stores: &dyn ReadStores, read: &Read, kept: &[Stored], lasts: u64) {
    let mut stream = stores.get_stream("a", read.options()).await.unwrap();
    let mut rest = Remainder::new(
        &read.options(),
        stream.generation(),
        stream.range(),
        stream.store_count(),
    );
    let mut given = Vec::new();
    while let Some(whole) = stream.next_chunk().await.unwrap() {
        assert_eq!(whole.start(), rest.next, "{read:?}");
        let until_the_break = lasts - given.len() as u64 % lasts;
        let mut chunk = whole.limited_to(until_the_break);
        rest.pass(&chunk);
        let (range, breaks) = (chunk.range(), chunk.count() == until_the_break);
        while let Some(record) = chunk.take_first() {
            assert!(
                (range.start..range.end).contains(&record.offset),
                "{read:?}"
            );
            given.push(("a".to_owned(), record));
        }
        if breaks {
            stream = stores.get_stream("a", rest.options.clone()).await.unwrap();
            rest.reopened_at(stream.range().start);
        }
    }
    compare(read, &given, &read.expected(&[kept]), read.envelope);
}

async fn check_several(stores: &dyn ReadStores, read: &Read, kept: &[&[Stored]], lasts: u64) {
    let all: StoreSet = "*".parse().unwrap();
    let mut stream = stores
        .read_stores(all.clone(), read.options())
        .await
        .unwrap();
    let mut given = Vec::new();
    while let Some((store, record)) = stream.next_record().await.unwrap() {
        given.push((store.to_string(), record));
        if (given.len() as u64).is_multiple_of(lasts) {
            let rest = all
                .clone()
                .resume_at(stream.position().to_string().parse().unwrap());
            stream = stores.read_stores(rest, read.options()).await.unwrap();
        }
    }
    compare(read, &given, &read.expected(kept), true);
}

/// The paths to group by, and the length of a stretch in milliseconds.
type Groups = (Vec<&'static str>, Option<u64>);

fn groups() -> impl Strategy<Value = Groups> {
    let paths = proptest::sample::subsequence(&["_store", "a", "a.b", "b.1"][..], 0..3);
    (paths, option::of(select(&[1, 7, 1000][..])))
}

/// The same for all values that are one group. Objects stay as typed, so the model takes them all for one.
fn group_name(value: &Value) -> String {
    match value.as_f64() {
        Some(number) if number.abs() < 1e15 => (number + 0.0).to_string(),
        _ if value.is_object() => "object".to_owned(),
        _ => value.to_string(),
    }
}

async fn check_count(
    stores: &dyn ReadStores,
    set: &str,
    read: &Read,
    kept: &[&[Stored]],
    (paths, every): &Groups,
) {
    let mut read = read.clone();
    read.limit = None;
    let records = read.expected(kept);
    let mut expected = BTreeMap::<_, u64>::new();
    for (record, _) in records
        .iter()
        .filter(|_| !paths.is_empty() || every.is_some())
    {
        let time = read.time_of(record);
        let start = every.map(|every| time - time.rem_euclid(every as i64));
        let mut keys = vec![Vec::new()];
        for path in paths {
            let mut names = Vec::from_iter(
                meaning::elements_at(&record.value, path)
                    .into_iter()
                    .map(group_name),
            );
            names.extend((*path == "_store").then(|| format!("{:?}", record.store)));
            names.extend(names.is_empty().then(|| "null".to_owned()));
            names.sort();
            names.dedup();
            let longer = |key: &Vec<String>| {
                Vec::from_iter(
                    names
                        .iter()
                        .map(|name| [&key[..], std::slice::from_ref(name)].concat()),
                )
            };
            keys = keys.iter().flat_map(longer).collect();
        }
        keys.into_iter()
            .for_each(|key| *expected.entry((start, key)).or_default() += 1);
    }

    let mut grouping = paths
        .iter()
        .copied()
        .fold(Grouping::default(), Grouping::by);
    grouping.every = every.map(Duration::from_millis);
    let counts = stores
        .count(set.parse().unwrap(), read.options(), grouping)
        .await
        .unwrap();
    let found = Vec::from_iter(counts.groups.iter().map(|group| {
        let start = group
            .time
            .as_ref()
            .map(|time| time.parse::<jiff::Timestamp>().unwrap().as_millisecond());
        let names = group
            .by
            .iter()
            .map(|(_, value)| group_name(&serde_json::from_str(value.get()).unwrap()));
        ((start, Vec::from_iter(names)), group.count)
    }));
    assert!(found.is_sorted_by_key(|((start, _), count)| (*start, u64::MAX - count)));
    let has_no_object =
        |((_, names), _): &((_, Vec<String>), _)| !names.contains(&"object".to_owned());
    let mut found = Vec::from_iter(found.into_iter().filter(has_no_object));
    found.sort();
    let expected = Vec::from_iter(expected.into_iter().filter(has_no_object));
    assert_eq!(
        (counts.count, found),
        (records.len() as u64, expected),
        "{read:?} {paths:?} {every:?}"
    );
}

/// A way to the stores, and the records of each that it has.
type View<'a> = (Box<dyn ReadStores>, Vec<&'a [Stored]>);

/// The writer with all records, and the bucket alone with those that are persisted.
fn views<'a>(rig: &Rig, kept: &'a [Kept]) -> [View<'a>; 2] {
    let persisted = kept
        .iter()
        .map(|(records, persisted)| &records[..*persisted]);
    [
        (
            Box::new(rig.store.clone()),
            kept.iter().map(|(records, _)| &records[..]).collect(),
        ),
        (Box::new(rig.reader()), persisted.collect()),
    ]
}

/// After how many records a read breaks off.
fn lasts() -> impl Strategy<Value = u64> {
    prop_oneof![Just(u64::MAX), 1..6_u64]
}

fn run(test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().build().unwrap().block_on(test);
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(3),
        max_shrink_iters: 200,
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[test]
fn any_read_or_count_of_a_store_agrees_with_a_list_of_records_and_their_times() {
    check_a_store(6);
}

#[test]
fn any_read_or_count_of_several_stores_agrees_with_their_merged_lists() {
    check_several_stores(6);
}

#[test]
#[ignore = "slow; CI runs it"]
fn slow_test_reads_and_counts_agree_with_the_lists_in_more_cases() {
    check_a_store(32);
    check_several_stores(32);
}

fn check_a_store(cases: u32) {
    proptest!(config(cases), |(
        pushes in prop_oneof![pushes_on_any_clock(1), pushes_on_a_clock_that_jumps_ahead()],
        codec in select(&[Codec::Snappy, Codec::Zstd][..]),
        trimmed in prop_oneof![Just(0), 0..60_u64],
        reads in vec((read(), lasts(), groups()), 30),
    )| {
        run(async {
            let (rig, kept) = fill(pushes, codec, trimmed).await;
            for (stores, records) in views(&rig, &kept).iter().filter(|(_, records)| !records[0].is_empty()) {
                for (read, lasts, groups) in &reads {
                    let read = read.placed_in(&kept[0].0);
                    check_one(&**stores, &read, records[0], *lasts).await;
                    check_count(&**stores, "a", &read, records, groups).await;
                }
            }
        });
    });
}

fn check_several_stores(cases: u32) {
    proptest!(config(cases), |(
        pushes in prop_oneof![pushes_on_any_clock(3), pushes_on_any_clock(STORES.len())],
        trimmed in prop_oneof![Just(0), 0..60_u64],
        reads in vec((read(), lasts(), groups()), 8),
    )| {
        run(async {
            let (rig, kept) = fill(pushes, Codec::Snappy, trimmed).await;
            for (stores, records) in views(&rig, &kept) {
                for (mut read, lasts, groups) in reads.clone() {
                    (read.offset, read.before) = (None, None);
                    check_several(&*stores, &read, &records, lasts).await;
                    check_count(&*stores, "*", &read, &records, &groups).await;
                }
            }
        });
    });
}
