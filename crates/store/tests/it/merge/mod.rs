//! Which objects are merged, and that nothing else changes.

mod faults;

use std::{collections::BTreeSet, ops::Range};

use bucketlog::{
    Codec, ErrorKind, ObjectKey, OnLoss, Options, ReadOptions, Records, Rule, bucket::Bucket,
};

use crate::rig::{Rig, SECOND, key, lines};

fn untimed() -> Options {
    Options::default().timer(false)
}

fn for_all() -> Rule {
    Rule::new("*".parse().unwrap())
}

/// Adds an object of one record to store `a` for each number, a second apart.
async fn add_singles(rig: &Rig, numbers: Range<u64>) {
    for n in numbers {
        rig.clock.advance(SECOND);
        rig.push("a", n..n + 1).await;
        rig.store.flush("a").await.unwrap();
    }
}

async fn with_singles(count: u64) -> Rig {
    let rig = Rig::new().await;
    add_singles(&rig, 0..count).await;
    rig
}

/// The offsets of each object that the bucket has of store `a`.
async fn ranges(rig: &Rig) -> Vec<Range<u64>> {
    let keys = rig.keys("a/").await.into_iter();
    keys.map(|key| key.parse::<ObjectKey>().unwrap().range)
        .map(|range| range.start.get()..range.end.get())
        .collect()
}

async fn read_alone(rig: &Rig, options: ReadOptions) -> String {
    let stream = rig.reader().get_stream("a", options).await.unwrap();
    String::from_utf8(stream.read_to_end().await.unwrap()).unwrap()
}

/// Asserts that the writer and the bucket alone give these records, and find nothing wrong.
async fn assert_holds(rig: &Rig, numbers: Range<u64>) {
    assert_eq!(rig.read("a").await, lines(numbers.clone()));
    assert_eq!(
        read_alone(rig, ReadOptions::default()).await,
        lines(numbers)
    );
    assert_eq!(rig.store.verify(None).await.unwrap().findings, []);
    assert_eq!(rig.reader().verify(None).await.unwrap().findings, []);
}

#[tokio::test]
async fn offsets_bytes_push_times_and_fields_stay_and_the_records_are_compressed_anew() {
    let rig = Rig::new().await;
    for n in 0..40 {
        for _ in 0..=n % 3 {
            rig.clock.advance(n % 2 * SECOND);
            let record = format!(r#"{{"f{}":1.50,"text":"\u00e9"}}"#, 9 - n / 9);
            rig.store
                .push("a", Records::parse(record).unwrap())
                .await
                .unwrap();
        }
        rig.store.flush("a").await.unwrap();
    }
    let all = || ReadOptions::default().envelope(true);
    let (records, before) = (
        rig.try_read("a", all()).await.unwrap(),
        rig.store.info("a").await.unwrap(),
    );

    rig.store.set_rules([for_all().codec(Codec::Zstd)]).unwrap();
    let merged = rig.store.merge("a").await.unwrap();
    assert_eq!((merged.removed, merged.written), (40, 1));
    let wide = key("a", 1, 0..before.count);
    assert_eq!(rig.keys("a/").await, [&*wide]);
    assert!(rig.keys("_meta/stores/a/merges").await.is_empty());

    let object = rig.bucket.get(&wide, None).await.unwrap().unwrap();
    assert_eq!(
        zstd::decode_all(&*object).unwrap(),
        rig.read("a").await.as_bytes()
    );
    assert_eq!(read_alone(&rig, all()).await, records);
    let rig = rig.crash().await;
    assert_eq!(rig.try_read("a", all()).await.unwrap(), records);
    for after in [rig.store.info("a").await, rig.reader().info("a").await].map(Result::unwrap) {
        assert_eq!(
            (after.objects, after.stored_bytes),
            (1, object.len() as u64)
        );
        assert_eq!(
            (&after.fields, after.pushed_at),
            (&before.fields, before.pushed_at)
        );
    }
}

#[tokio::test]
async fn a_wide_object_has_about_the_size_to_flush_at_and_a_full_one_is_left_alone() {
    let rig = Rig::with(untimed().flush_bytes(10_000)).await;
    // Each record has 11 bytes.
    let mut objects = Vec::from_iter((10..30).map(|n| n * 100..n * 100 + 100));
    objects.extend([3000..3800, 3800..3810, 3810..3820]);
    rig.push("a", 0..1000).await;
    for numbers in objects {
        rig.store.flush("a").await.unwrap();
        rig.push("a", numbers).await;
    }
    rig.store.flush("a").await.unwrap();
    rig.store.merge("a").await.unwrap();
    let expected = [
        0..1000,
        1000..1900,
        1900..2800,
        2800..3000,
        3000..3800,
        3800..3820,
    ];
    assert_eq!(ranges(&rig).await, expected);
    assert_eq!(rig.store.merge("a").await.unwrap(), Default::default());
    assert_holds(&rig, 0..3820).await;
}

#[tokio::test]
async fn nothing_is_merged_across_generations() {
    let (rig, _) = with_singles(3).await.recover(OnLoss::Refuse).await.unwrap();
    add_singles(&rig, 3..6).await;
    rig.store.merge("a").await.unwrap();
    assert_eq!(rig.keys("a/").await, [key("a", 1, 0..3), key("a", 2, 3..6)]);
    assert_holds(&rig.recover(OnLoss::Refuse).await.unwrap().0, 0..6).await;
}

#[tokio::test]
async fn retention_slips_by_less_than_a_tenth_however_often_it_merges() {
    let rig = Rig::with(untimed().retain(100 * SECOND)).await;
    for n in 0..300 {
        add_singles(&rig, n..n + 1).await;
        rig.store.merge("a").await.unwrap();
        rig.store.tick().await.unwrap();
        let first = rig.store.info("a").await.unwrap().first_offset.get();
        assert!(
            n - first < 110 && (first == 0 || n - first >= 99),
            "{first} to {n}"
        );
    }
    assert!(ranges(&rig).await.len() < 15);
}

#[tokio::test]
async fn a_clock_that_stepped_back_still_shows_to_reads_by_time() {
    let rig = with_singles(20).await;
    let stepped = rig
        .store
        .info("a")
        .await
        .unwrap()
        .pushed_at
        .minus(100 * SECOND);
    rig.clock.set(stepped);
    add_singles(&rig, 20..21).await;
    rig.clock.advance(200 * SECOND);
    add_singles(&rig, 21..40).await;
    rig.store.merge("a").await.unwrap();
    assert_eq!(ranges(&rig).await, [0..20, 20..21, 21..40]);
    let early = ReadOptions::default().until(stepped + 5 * SECOND);
    assert_eq!(rig.try_read("a", early).await.unwrap(), lines(20..21));
}

#[tokio::test]
async fn a_record_is_rewritten_only_a_few_times_by_the_timer_or_by_hand() {
    for by_hand in [false, true] {
        let rig = Rig::with(untimed().rule(for_all().merge(!by_hand))).await;
        let mut ever = BTreeSet::new();
        for n in 0..1200 {
            add_singles(&rig, n..n + 1).await;
            match by_hand {
                true => drop(rig.store.merge("a").await.unwrap()),
                false => rig.store.tick().await.unwrap(),
            }
            let now = ranges(&rig).await;
            assert!(now.len() <= 28, "{now:?}");
            ever.extend(now.into_iter().map(|range| (range.start, range.end)));
        }
        let rewrites = ever
            .iter()
            .filter(|(start, end)| *start == 0 && *end > 1)
            .count();
        assert_eq!(rewrites, if by_hand { 4 } else { 3 }, "{ever:?}");
        assert_holds(&rig, 0..1200).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_timer_merges_only_where_a_rule_asks_and_an_idle_store_costs_no_request() {
    let rig = Rig::with(Options::default()).await;
    add_singles(&rig, 0..20).await;
    rig.wait(60).await;
    assert_eq!(ranges(&rig).await.len(), 20);

    rig.store.set_rules([for_all().merge(true)]).unwrap();
    rig.wait(1).await;
    assert_eq!(rig.keys("a/").await, [key("a", 1, 0..20)]);
    let before = rig.store.status().await.unwrap().requests;
    rig.wait(120).await;
    assert_eq!(rig.store.status().await.unwrap().requests, before);

    // No more can come, so the last few need not wait for neighbours.
    add_singles(&rig, 20..22).await;
    rig.store.close_store("a").await.unwrap();
    rig.wait(11).await;
    assert_eq!(rig.keys("a/").await, [key("a", 1, 0..22)]);
    assert!(rig.reader().info("a").await.unwrap().closed);
}

#[tokio::test]
async fn a_store_that_is_not_there_is_not_found_and_an_empty_one_has_nothing_to_merge() {
    let rig = Rig::new().await;
    assert_eq!(
        rig.store.merge("a").await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    rig.push("a", 0..3).await;
    assert_eq!(rig.store.merge("a").await.unwrap(), Default::default());
}
