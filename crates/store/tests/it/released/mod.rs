//! A directory and a bucket that release 0.1 wrote still open. `fixtures/README.md` says how they were made.

mod contents;
mod of_0_2;
mod of_0_3;

use std::{fs, ops::Range, sync::Arc, time::Duration};

use bucketlog::{
    BucketReader, Embedded, ManualClock, OnLoss, Options, ReadOptions, SequentialStore, Timestamp,
};
use contents::{assert_gives, assert_holds, records};
use tempfile::TempDir;

const MINUTE: Duration = Duration::from_secs(60);
const FIRST_PUSH: Timestamp = Timestamp::from_millis(1_700_000_000_000);

/// What the bucket alone holds. It lacks the empty store, and has not heard of the second trim.
const PERSISTED: [(&str, Range<u64>); 4] = [
    ("events", 0..2400),
    ("reborn", 0..4),
    ("recovered", 0..15),
    ("trimmed", 15..30),
];

fn copy(name: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    contents::copy_tree(&contents::fixture(name), dir.path());
    dir
}

/// An hour after the first push, when the producer is still remembered.
fn embedded(dir: &TempDir) -> Embedded {
    Embedded::new(dir).clock(Arc::new(ManualClock::new(FIRST_PUSH + 60 * MINUTE)))
}

fn options() -> Options {
    Options::default().timer(false)
}

async fn open(dir: &TempDir) -> SequentialStore {
    embedded(dir).open(options()).await.unwrap()
}

#[tokio::test]
async fn a_released_directory_gives_every_record_and_takes_more() {
    let dir = copy("0.1/dir");
    let stores = open(&dir).await;
    contents::check_unchanged(&stores).await;
    contents::write_on_top(&stores).await;
    stores.close().await.unwrap();
    contents::check_extended(&open(&dir).await).await;
}

#[tokio::test]
async fn a_released_directory_rebuilds_its_reporting() {
    let dir = copy("0.1/dir");
    fs::remove_dir_all(dir.path().join("reporting")).unwrap();
    let stores = open(&dir).await;
    contents::write_on_top(&stores).await;
    contents::check_extended(&stores).await;
}

#[tokio::test]
async fn released_records_keep_their_push_times() {
    let dir = copy("0.1/dir");
    let stores = open(&dir).await;
    assert_eq!(stores.info("events").await.unwrap().created_at, FIRST_PUSH);
    // Each of the first two objects holds two pushes, and the four came ten minutes apart.
    for (age, first_kept) in [(55, 1100), (45, 1200), (35, 2300)] {
        let trimmed = stores.trim_older_than("events", age * MINUTE).await;
        assert_eq!(trimmed.unwrap().get(), first_kept);
    }
}

#[tokio::test]
async fn a_released_bucket_is_read_alone_in_both_codecs() {
    let bucket = copy("0.1/dir/objects");
    let reader = BucketReader::open(bucket.path().to_str().unwrap()).await;
    let reader = reader.unwrap();
    assert_eq!(reader.list().await.unwrap().len(), PERSISTED.len());
    for (name, offsets) in PERSISTED {
        let stream = reader.get_stream(name, ReadOptions::default()).await;
        assert_gives(stream.unwrap(), name, offsets).await;
    }
    // From the last block of the Snappy object into the first of the Zstandard one.
    let across = ReadOptions::default().offset(1190).limit(20);
    let stream = reader.get_stream("events", across).await;
    assert_gives(stream.unwrap(), "events", 1190..1210).await;
    let findings = reader.verify(None).await.unwrap().findings;
    assert!(findings.is_empty(), "{findings:?}");
}

#[tokio::test]
async fn a_released_bucket_is_recovered_and_takes_more() {
    let (bucket, dir) = (copy("0.1/dir/objects"), tempfile::tempdir().unwrap());
    let embedded = embedded(&dir).bucket(bucket.path().to_str().unwrap());
    let (stores, _) = embedded.recover(options(), OnLoss::Refuse).await.unwrap();
    for (name, Range { start, end }) in PERSISTED {
        let more = records(name, end..end + 10);
        stores.push(name, more).await.unwrap();
        stores.flush(name).await.unwrap();
        assert_holds(&stores, name, start..end + 10).await;
    }
}

#[tokio::test]
async fn the_times_of_released_objects_are_worked_out_once() {
    let dir = copy("0.1/dir");
    let downloads_for_a_search = async || {
        let stores = open(&dir).await;
        let first_push = ReadOptions::default().until(FIRST_PUSH + MINUTE);
        let earlier = ReadOptions::default().until(FIRST_PUSH);
        let stream = stores.get_stream("events", earlier).await.unwrap();
        assert!(stream.read_to_end().await.unwrap().is_empty());
        let requests = stores.status().await.unwrap().requests;
        let stream = stores.get_stream("events", first_push).await.unwrap();
        assert_gives(stream, "events", 0..1100).await;
        stores.close().await.unwrap();
        let gets = requests.iter().find(|totals| totals.operation == "get");
        gets.unwrap().requests
    };
    assert!(downloads_for_a_search().await > 0);
    for round in 1.. {
        assert!(round < 50, "the catalog never got the times");
        let timed = embedded(&dir).open(Options::default()).await.unwrap();
        tokio::time::sleep(round * Duration::from_millis(50)).await;
        timed.close().await.unwrap();
        if downloads_for_a_search().await == 0 {
            break;
        }
    }
}
