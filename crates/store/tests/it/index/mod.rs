//! What an index saves, and what becomes of it beside trims, deletes, recoveries and damage.

mod model;

use std::ops::Range;

use bucketlog::{
    Codec, ErrorKind, Fault, OnLoss, Options, ReadOptions, ReadStores, Records, Rule, Timestamp,
    query::{Meter, Stats},
};

use crate::{
    gates::Step,
    rig::{PAST_THE_LEASE, Rig, key},
};

const HEADS: &str = "_meta/stores/a/index/";
const SHARDS: &str = "_meta/index/a/";

/// Each push is an object and a stretch.
fn options() -> Options {
    Options::default().timer(false).flush_bytes(1000)
}

/// A number of so many digits, which no codec shrinks much.
fn noise(seed: u64, digits: usize) -> String {
    let next = |state: &u64| {
        Some(
            state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1),
        )
    };
    let states = std::iter::successors(Some(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15)), next)
        .skip(2)
        .take(digits);
    states
        .map(|state| char::from(b'1' + ((state >> 33) % 9) as u8))
        .collect()
}

fn id(n: u64) -> String {
    format!("id{}", noise(n, 30))
}

/// Record `n` has a time of its own, `n` seconds after the year 2020 began.
fn record(n: u64) -> String {
    let (id, seconds, noise) = (id(n), 1_577_836_800 + n, noise(!n, 200));
    format!("{{\"n\":{n},\"id\":\"{id}\",\"ts\":{seconds},\"noise\":{noise}}}\n")
}

async fn fill(rig: &Rig, numbers: Range<u64>, in_an_object: u64) {
    for first in numbers.step_by(in_an_object as usize) {
        let records = String::from_iter((first..first + in_an_object).map(record));
        rig.store
            .push("a", Records::parse(records).unwrap())
            .await
            .unwrap();
        rig.store.flush("a").await.unwrap();
    }
}

/// 200 records in 40 stretches of one segment.
async fn indexed() -> Rig {
    let rig = Rig::with(options()).await;
    fill(&rig, 0..200, 5).await;
    assert_eq!(rig.store.index("a").await.unwrap().indexed, 200);
    rig
}

async fn search(stores: &dyn ReadStores, store: &str, read: ReadOptions) -> String {
    let records = stores.get_stream(store, read).await.unwrap();
    String::from_utf8(records.read_to_end().await.unwrap()).unwrap()
}

async fn cost(stores: &dyn ReadStores, read: ReadOptions, expected: Range<u64>) -> Stats {
    let meter = Meter::default();
    let found = search(stores, "a", read.metered(&meter)).await;
    assert_eq!(found, String::from_iter(expected.map(record)));
    meter.stats()
}

/// How many records the writer and a new reader of the bucket each search, to find record `n` by a part of its id.
async fn searched_for(rig: &Rig, n: u64) -> [u64; 2] {
    let read = ReadOptions::default().grep(&id(n)[8..24]);
    let own = cost(&rig.store, read.clone(), n..n + 1).await;
    [
        own.searched,
        cost(&rig.reader(), read, n..n + 1).await.searched,
    ]
}

async fn files(rig: &Rig) -> Vec<String> {
    [rig.keys(HEADS).await, rig.keys(SHARDS).await].concat()
}

#[tokio::test]
async fn a_search_reads_only_the_stretches_that_may_match_and_what_is_not_indexed() {
    let rig = indexed().await;
    let all = ReadOptions::default;
    let second = |n: u64| Timestamp::from_millis(1000 * (1_577_836_800 + n));
    for (read, found, searched) in [
        (all().condition(format!("id={}", id(77))), 77..78, 5),
        (all().query(id(77).to_uppercase()), 77..78, 5),
        (
            all().query(format!("id=~\"^{}.*\"", &id(77)[..20])),
            77..78,
            5,
        ),
        (all().query("n=7.9e1 or n=80"), 79..81, 10),
        (all().query("n>=101 and n<103"), 101..103, 5),
        (
            all().time("ts").since(second(51)).until(second(58)),
            51..58,
            10,
        ),
        (all().query("has absent"), 0..0, 0),
        (all().query("not n<199"), 199..200, 200),
    ] {
        for stores in [&rig.store as &dyn ReadStores, &rig.reader()] {
            let stats = cost(stores, read.clone(), found.clone()).await;
            assert_eq!(
                (stats.searched, stats.skipped),
                (searched, 200 - searched),
                "{read:?}"
            );
        }
    }
    fill(&rig, 200..210, 5).await;
    assert_eq!(searched_for(&rig, 209).await, [10; 2]);
}

#[tokio::test]
async fn a_needle_in_large_objects_takes_its_blocks_alone() {
    let rig = Rig::with(Options::default().timer(false).codec(Codec::Zstd)).await;
    fill(&rig, 0..40_000, 20_000).await;
    let index = rig.store.index("a").await.unwrap();
    let info = rig.store.info("a").await.unwrap();
    assert!(
        index.index_bytes < info.stored_bytes / 4,
        "{index:?} {info:?}"
    );
    for descends in [false, true] {
        let read = ReadOptions::default()
            .query(id(31_000))
            .descending(descends);
        let stats = cost(&rig.reader(), read, 31_000..31_001).await;
        assert!(
            stats.bytes < info.stored_bytes / 5 && stats.requests <= 16,
            "{stats:?}"
        );
    }
}

#[tokio::test]
async fn an_index_is_never_larger_than_its_objects() {
    let rig = Rig::with(Options::default().timer(false).codec(Codec::Zstd)).await;
    rig.push("a", 0..200_000).await;
    rig.store.flush("a").await.unwrap();
    let index = rig.store.index("a").await.unwrap();
    assert!(index.index_bytes <= rig.store.info("a").await.unwrap().stored_bytes);
    let found = search(
        &rig.store,
        "a",
        ReadOptions::default().condition("n=150000"),
    )
    .await;
    assert_eq!(found, "{\"n\":150000}\n");
}

#[tokio::test]
async fn segments_grow_with_the_logarithm_of_the_store() {
    let rig = Rig::with(options()).await;
    for first in (0..500).step_by(5) {
        fill(&rig, first..first + 5, 5).await;
        rig.store.index("a").await.unwrap();
        assert!(rig.keys(HEADS).await.len() <= 9);
    }
    assert_eq!(rig.keys(SHARDS).await.len(), rig.keys(HEADS).await.len());
    for n in (0..500).step_by(7) {
        assert_eq!(searched_for(&rig, n).await, [5; 2]);
    }
}

#[tokio::test]
async fn the_bucket_alone_lists_only_the_objects_near_a_needle() {
    let rig = Rig::with(options().flush_bytes(100)).await;
    fill(&rig, 0..4200, 1).await;
    rig.store.index("a").await.unwrap();
    // A whole survey would refuse this object, which `_meta/` does not account for.
    rig.put_object(&key("a", 7, 2500..2501), "").await;
    let needle = ReadOptions::default().query(id(1500));
    cost(&rig.reader(), needle, 1500..1501).await;
    rig.reader().info("a").await.unwrap_err();
}

#[tokio::test]
async fn a_search_of_the_bucket_alone_that_a_delete_overtakes_does_not_end_early() {
    let rig = indexed().await;
    fill(&rig, 200..205, 5).await;
    // It has read the store's metadata, and is about to ask the index.
    drop(rig.gates.pause(Step::GetMeta));
    let (mut pause, reader) = (rig.gates.pause(Step::GetMeta), rig.reader());
    let delete_in_part = async {
        pause.reached().await;
        rig.gates.fail(Step::Remove, "");
        rig.store.delete("a").await.unwrap_err();
        rig.gates.mend();
        rig.take_object(&key("a", 1, 200..205)).await;
        drop(pause);
    };
    let search = reader.get_stream("a", ReadOptions::default().query(id(203)));
    let (found, ()) = tokio::join!(search, delete_in_part);
    assert_eq!(found.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_missing_damaged_or_newer_file_costs_only_speed_until_it_is_mended() {
    type Spoil = fn(&mut Vec<u8>);
    let spoils: [(Option<Spoil>, Fault); 4] = [
        (None, Fault::Missing),
        (Some(|file| file[4] = 2), Fault::Damaged),
        (Some(|file| file.truncate(40)), Fault::Damaged),
        (
            Some(|file| file[40..].iter_mut().for_each(|byte| *byte ^= 1)),
            Fault::Damaged,
        ),
    ];
    for (folder, (spoil, fault)) in [HEADS, SHARDS]
        .into_iter()
        .flat_map(|it| spoils.map(|spoil| (it, spoil)))
    {
        let rig = indexed().await;
        let (before, key) = (files(&rig).await, rig.keys(folder).await.remove(0));
        let mut file = rig.take_object(&key).await.to_vec();
        if let Some(spoil) = spoil {
            spoil(&mut file);
            rig.put_object(&key, file).await;
        }
        assert_eq!(searched_for(&rig, 77).await, [200; 2]);
        for stores in [&rig.store as &dyn ReadStores, &rig.reader()] {
            let findings = stores.verify(None).await.unwrap().findings;
            assert_eq!(Vec::from_iter(findings.iter().map(|it| it.fault)), [fault]);
            assert!(findings[0].message.contains(folder), "{findings:?}");
        }
        assert_eq!(rig.store.status().await.unwrap().damage, []);
        assert_eq!(rig.store.index("a").await.unwrap().mended, 1);
        assert_eq!(
            (files(&rig).await, searched_for(&rig, 77).await),
            (before, [5; 2])
        );
    }
}

#[tokio::test]
async fn a_damaged_object_does_not_stop_the_index_and_is_not_hidden_by_it() {
    let rig = Rig::with(options()).await;
    fill(&rig, 0..50, 5).await;
    let object = rig.take_object(&key("a", 1, 20..25)).await;
    let index = rig.store.index("a").await.unwrap();
    assert_eq!(index.indexed, 50);
    assert_eq!(index.damaged_objects, [key("a", 1, 20..25).to_string()]);
    rig.try_read("a", ReadOptions::default().query(id(22)))
        .await
        .unwrap_err();
    rig.put_object(&key("a", 1, 20..25), object).await;
    assert_eq!(searched_for(&rig, 22).await, [5; 2]);
}

#[tokio::test]
async fn it_goes_with_the_records_of_a_trim_with_a_delete_and_with_a_drop() {
    let rig = indexed().await;
    let size = async || rig.store.info("a").await.unwrap().index_bytes.unwrap();
    let whole = size().await;
    rig.store.trim("a", 12).await.unwrap();
    assert_eq!(size().await, whole);
    assert!(rig.store.index("a").await.unwrap().index_bytes < whole);
    rig.store.trim("a", 150).await.unwrap();
    assert!(size().await < whole / 2);
    assert_eq!(searched_for(&rig, 160).await, [5; 2]);
    rig.store.trim("a", 200).await.unwrap();
    assert_eq!(files(&rig).await, [""; 0]);

    for drops in [true, false] {
        let rig = indexed().await;
        assert!(
            if drops {
                rig.store.drop_index("a").await
            } else {
                rig.store.delete("a").await
            }
            .unwrap()
        );
        assert_eq!(files(&rig).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_delete_takes_the_shards_of_a_head_that_was_lost() {
    let rig = indexed().await;
    for head in rig.keys(HEADS).await {
        rig.take_object(&head).await;
    }
    assert!(!files(&rig).await.is_empty());
    rig.store.delete("a").await.unwrap();
    assert_eq!(files(&rig).await, [""; 0]);
}

#[tokio::test]
async fn a_recovery_removes_an_index_that_has_outlasted_its_objects() {
    let rig = indexed().await;
    rig.gates.fail(Step::Remove, SHARDS);
    rig.store.delete("a").await.unwrap_err();
    rig.gates.mend();
    for object in rig.keys("a/").await {
        rig.take_object(&object).await;
    }
    let (rig, _) = rig.recover(OnLoss::Refuse).await.unwrap();
    rig.store.flush_all().await.unwrap();
    assert_eq!(files(&rig).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_update_ends_though_its_trimmed_store_is_deleted_and_made_anew_meanwhile() {
    let rig = indexed().await;
    rig.store.trim("a", 12).await.unwrap();
    let mut pause = rig.gates.pause(Step::List);
    let replace = async {
        pause.reached().await;
        rig.store.delete("a").await.unwrap();
        fill(&rig, 0..20, 5).await;
        drop(pause);
    };
    let (index, ()) = tokio::join!(rig.store.index("a"), replace);
    assert_eq!(index.unwrap().indexed, 20);
}

#[tokio::test]
async fn a_shard_that_lands_after_a_delete_is_swept_a_lease_later() {
    let rig = indexed().await;
    let (head, shard) = (
        rig.keys(HEADS).await.remove(0),
        rig.keys(SHARDS).await.remove(0),
    );
    rig.take_object(&head).await;
    let late = rig.take_object(&shard).await;
    let intent = shard
        .replace(SHARDS, HEADS)
        .strip_suffix('0')
        .unwrap()
        .to_owned()
        + "begun";
    rig.put_object(&intent, "").await;
    rig.store.delete("a").await.unwrap();
    rig.put_object(&shard, late).await;
    rig.clock.advance(PAST_THE_LEASE);
    rig.store.tick().await.unwrap();
    assert_eq!(files(&rig).await, [""; 0]);
}

#[tokio::test]
async fn after_a_recovery_it_holds_only_for_the_offsets_that_mean_the_same_records() {
    let rig = indexed().await;
    rig.take_object(&key("a", 1, 195..200)).await;
    let (rig, _) = rig.recover(OnLoss::Accept).await.unwrap();
    assert_eq!(rig.store.info("a").await.unwrap().indexed, Some(195));
    fill(&rig, 900..905, 5).await;
    assert_eq!(searched_for(&rig, 902).await, [5; 2]);
    assert_eq!(searched_for(&rig, 77).await, [10; 2]);
    rig.store.index("a").await.unwrap();
    assert_eq!(searched_for(&rig, 77).await, [5; 2]);
}

#[tokio::test(start_paused = true)]
async fn two_nodes_may_build_at_once_and_each_finds_what_the_other_has_joined() {
    let rig = Rig::with(options()).await;
    let other = rig.other_node().await;
    for first in (0..160).step_by(20) {
        fill(&rig, first..first + 20, 5).await;
        let (own, others) = tokio::join!(rig.store.index("a"), other.index("a"));
        assert_eq!(own.unwrap(), others.unwrap());
    }
    assert_eq!(searched_for(&rig, 7).await, [5; 2]);
    other.trim("a", 70).await.unwrap();
    assert_eq!(searched_for(&rig, 77).await, [5; 2]);
}

#[tokio::test(start_paused = true)]
async fn the_rule_keeps_it_up_and_a_quiet_store_costs_no_request() {
    let rule = Rule::new("a".parse().unwrap()).index(true);
    let rig = Rig::with(options().timer(true).rule(rule)).await;
    let lag = async || rig.store.status().await.unwrap().index_lags[0].1;
    for (numbers, seconds, expected) in [
        (0..10, 3, 0),
        (10..20, 3, 10),
        (20..200, 3, 0),
        (200..205, 310, 0),
    ] {
        fill(&rig, numbers, 5).await;
        rig.wait(seconds).await;
        assert_eq!(lag().await, expected);
    }
    let requests = async || rig.requests("list").await + rig.requests("get").await;
    let before = requests().await;
    rig.wait(900).await;
    assert_eq!(requests().await, before);
    assert_eq!(searched_for(&rig, 203).await, [5; 2]);
}
