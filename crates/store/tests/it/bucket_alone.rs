//! A reader of the bucket alone that is kept: what it sees, what that costs, and following.

use std::ops::Range;

use bucketlog::{
    BucketReader, ErrorKind, HistogramOptions, OnLoss, ReadOptions, RecordStream, Result, StoreSet,
    Timestamp, query::Step,
};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use crate::rig::{MINUTE, Rig, SECOND, lines, range};

fn lagging(rig: &Rig) -> BucketReader {
    rig.reader().max_lag(BucketReader::POLL_INTERVAL)
}

fn tens(count: u64) -> impl Iterator<Item = Range<u64>> {
    (0..count).map(|number| 10 * number..10 * number + 10)
}

async fn persist(rig: &Rig, store: &str, numbers: Range<u64>) {
    rig.push(store, numbers).await;
    rig.store.flush(store).await.unwrap();
}

async fn read(reader: &BucketReader, options: ReadOptions) -> Result<String> {
    let records = reader.get_stream("a", options).await?.read_to_end().await?;
    Ok(String::from_utf8(records).unwrap())
}

async fn follow(reader: &BucketReader, offset: u64) -> RecordStream {
    let options = ReadOptions::default().offset(offset).follow(true);
    reader.get_stream("a", options).await.unwrap()
}

async fn next(follower: &mut RecordStream) -> Result<Option<String>> {
    let chunk = timeout(MINUTE, follower.next_chunk()).await.unwrap()?;
    Ok(chunk.map(|chunk| String::from_utf8(chunk.lines().to_vec()).unwrap()))
}

/// The gets and the listings that `work` takes.
async fn cost<T>(reader: &BucketReader, work: impl Future<Output = T>) -> [u64; 2] {
    let totals = |operation| {
        let all = reader.requests().into_iter();
        all.filter(|it| it.operation == operation)
            .map(|it| it.requests)
            .sum::<u64>()
    };
    let before = ["get", "list"].map(totals);
    work.await;
    [totals("get") - before[0], totals("list") - before[1]]
}

#[tokio::test(start_paused = true)]
async fn a_warm_reader_lists_nothing_within_its_lag_and_twice_after_it() {
    let rig = Rig::with_objects(tens(150)).await;
    let reader = lagging(&rig);
    let by_time = ReadOptions::default()
        .since(Timestamp::from_millis(1))
        .last(1);
    let ask = async || {
        assert_eq!(
            read(&reader, by_time.clone()).await.unwrap(),
            lines(1499..1500)
        );
        assert_eq!(reader.info("a").await.unwrap().fields, ["n"]);
    };
    ask().await;
    // Only the push times of the one object that is read are fetched again.
    assert_eq!(cost(&reader, ask()).await[1], 0);
    assert!(cost(&reader, ask()).await[0] <= 2);
    assert_eq!(cost(&reader, sleep(3 * SECOND)).await, [0, 0]);
    assert_eq!(cost(&reader, ask()).await[1], 2);
}

#[tokio::test(start_paused = true)]
async fn a_kept_reader_describes_a_store_as_its_writer_does_through_every_change() {
    let rig = Rig::with_objects(tens(3)).await;
    let readers = [rig.reader(), lagging(&rig)];
    let check = async |rig: &Rig| {
        sleep(BucketReader::POLL_INTERVAL).await;
        let mut expected = rig.store.info("a").await.unwrap();
        expected.downloaded_bytes = 0;
        let histogram = rig.store.histogram("a", HistogramOptions::default()).await;
        for reader in &readers {
            let mut info = reader.info("a").await.unwrap();
            assert_eq!(info.as_of.take().is_some(), !reader.lag().is_zero());
            assert_eq!(info, expected);
            assert_eq!(
                read(reader, ReadOptions::default()).await.unwrap(),
                rig.read("a").await
            );
            assert_eq!(
                reader.histogram("a", HistogramOptions::default()).await,
                histogram
            );
        }
    };
    check(&rig).await;
    rig.wait(5).await;
    persist(&rig, "a", 30..40).await;
    check(&rig).await;
    assert_eq!(rig.store.merge("a").await.unwrap().written, 1);
    check(&rig).await;
    persist(&rig, "a", 40..50).await;
    rig.store.trim("a", 45).await.unwrap();
    check(&rig).await;
    rig.store.delete("a").await.unwrap();
    persist(&rig, "a", 0..5).await;
    check(&rig).await;
    let (rig, _) = rig.recover(OnLoss::Refuse).await.unwrap();
    persist(&rig, "a", 5..9).await;
    check(&rig).await;
    rig.store.close_store("a").await.unwrap();
    check(&rig).await;
}

#[tokio::test(start_paused = true)]
async fn a_read_within_the_lag_goes_on_through_a_merge_that_it_has_not_seen() {
    let rig = Rig::with_objects(tens(3)).await;
    let reader = lagging(&rig);
    reader.list().await.unwrap();
    rig.store.merge("a").await.unwrap();
    assert_eq!(
        read(&reader, ReadOptions::default()).await.unwrap(),
        lines(0..30)
    );
}

#[tokio::test(start_paused = true)]
async fn a_read_that_another_reader_began_never_ends_short() {
    let rig = Rig::with_objects(tens(1)).await;
    let reader = lagging(&rig);
    assert_eq!(read(&reader, range(5, 15)).await.unwrap(), lines(5..10));
    persist(&rig, "a", 10..20).await;
    assert_eq!(
        read(&reader, range(5, 15).generation(1)).await.unwrap(),
        lines(5..20)
    );
    let from = |offset: u64| ReadOptions::default().offset(offset);
    for (numbers, options, expected) in [
        (20..30, from(20).generation(1), 20..30),
        (30..40, from(35), 35..40),
        (40..50, from(38).before(45), 38..45),
    ] {
        persist(&rig, "a", numbers).await;
        assert_eq!(read(&reader, options).await.unwrap(), lines(expected));
    }
    rig.store.delete("a").await.unwrap();
    persist(&rig, "a", 0..3).await;
    assert_eq!(
        read(&reader, range(1, 1).generation(2)).await.unwrap(),
        lines(1..2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_follower_gets_each_record_once_through_merges_and_ends_at_a_close() {
    let rig = Rig::with_objects(tens(1)).await;
    let mut follower = follow(&rig.reader(), 5).await;
    assert_eq!(next(&mut follower).await.unwrap(), Some(lines(5..10)));
    for numbers in tens(4).skip(1) {
        persist(&rig, "a", numbers.clone()).await;
        rig.store.merge("a").await.unwrap();
        assert_eq!(next(&mut follower).await.unwrap(), Some(lines(numbers)));
    }
    rig.store.close_store("a").await.unwrap();
    assert_eq!(next(&mut follower).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_follower_that_is_overtaken_gets_the_writers_error() {
    let rig = Rig::with_objects(tens(1)).await;
    let reader = lagging(&rig);
    let kind = async |mut follower| next(&mut follower).await.unwrap_err().kind();

    let follower = follow(&reader, 10).await;
    persist(&rig, "a", 10..20).await;
    rig.store.trim("a", 15).await.unwrap();
    assert_eq!(kind(follower).await, ErrorKind::Trimmed);

    let follower = follow(&reader, 20).await;
    let (rig, _) = rig.recover(OnLoss::Refuse).await.unwrap();
    persist(&rig, "a", 20..30).await;
    assert_eq!(kind(follower).await, ErrorKind::Conflict);

    let follower = follow(&reader, 30).await;
    rig.store.delete("a").await.unwrap();
    persist(&rig, "a", 0..40).await;
    assert_eq!(kind(follower).await, ErrorKind::NotFound);
}

#[tokio::test(start_paused = true)]
async fn a_thousand_followers_cost_what_one_does() {
    let mut costs = Vec::new();
    for count in [1, 1000] {
        let rig = Rig::with_objects(tens(1)).await;
        let reader = lagging(&rig);
        let mut followers = join_all((0..count).map(|_| follow(&reader, 10))).await;
        let all = async {
            for numbers in tens(4).skip(1) {
                persist(&rig, "a", numbers.clone()).await;
                let got = join_all(followers.iter_mut().map(next)).await;
                assert!(
                    got.iter()
                        .all(|got| *got == Ok(Some(lines(numbers.clone()))))
                );
            }
        };
        costs.push(cost(&reader, all).await);
    }
    assert_eq!(costs, [[3, 6], [3, 6]]);
}

#[tokio::test(start_paused = true)]
async fn a_follower_waits_for_its_store_and_a_pattern_takes_in_new_ones() {
    let rig = Rig::new().await;
    let (reader, options) = (
        rig.reader(),
        ReadOptions::default().follow(true).wait(true).limit(2),
    );
    let set: StoreSet = "*".parse().unwrap();
    let mut merged = reader
        .read_stores(set, options.clone().limit(3))
        .await
        .unwrap();
    let push = async {
        sleep(5 * SECOND).await;
        persist(&rig, "a", 0..2).await;
        rig.wait(1).await;
        persist(&rig, "b", 2..3).await;
    };
    let (one, ()) = tokio::join!(read(&reader, options.last(1)), push);
    assert_eq!(one.unwrap(), lines(0..2));
    let mut all = Vec::new();
    while let Some(step) = merged.next_step().await.unwrap() {
        if let Step::Records(chunk) = step {
            all.extend_from_slice(chunk.lines());
        }
    }
    assert_eq!(all, lines(0..3).as_bytes());
}

#[tokio::test(start_paused = true)]
async fn a_list_of_many_small_stores_takes_a_few_listings() {
    let rig = Rig::new().await;
    for number in 0..40 {
        persist(&rig, &format!("s{number}"), 0..1).await;
    }
    let reader = lagging(&rig);
    for _ in 0..2 {
        let list = async { assert_eq!(reader.list().await.unwrap().len(), 40) };
        assert!(cost(&reader, list).await[1] <= 4);
        sleep(3 * SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_trim_between_a_kept_readers_two_listings_does_not_lower_the_count() {
    let rig = Rig::with_objects(tens(1)).await;
    rig.store.trim("a", 10).await.unwrap();
    let reader = rig.reader();
    assert_eq!(reader.info("a").await.unwrap().count, 10);
    persist(&rig, "a", 10..20).await;

    let [mut first, mut second] = [(); 2].map(|()| rig.gates.pause(crate::gates::Step::List));
    let trim = async {
        first.reached().await;
        drop(first);
        second.reached().await;
        rig.store.trim("a", 20).await.unwrap();
        drop(second);
    };
    let (stream, ()) = tokio::join!(reader.get_stream("a", ReadOptions::default()), trim);
    assert_eq!(stream.unwrap().store_count(), 20);
}
