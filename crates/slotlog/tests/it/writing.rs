//! What writes cost, in simulated time and in requests.

use std::{sync::Arc, time::Duration};

use bucketlog_seglog::{Compaction, ErrorKind, NewEntry, TransactionLog};
use bucketlog_slotlog::Options;
use tokio::time::Instant;

use crate::support::{LATENCY, Link, Trouble, append, rest, slot, values};

#[tokio::test(start_paused = true)]
async fn a_lone_write_takes_one_request_and_those_of_an_interval_share_one() {
    let link = Arc::<Link>::default();
    let log = link.open().await;
    let (lane, puts, began) = (log.lane(1).unwrap(), link.count("put"), Instant::now());
    append(&log, "lone").await.unwrap();
    assert_eq!((began.elapsed(), link.count("put")), (LATENCY, puts + 1));

    let mut commits = Vec::new();
    for _ in 0..50 {
        commits.extend([append(&log, "a"), append(&lane, "b")]);
        rest(1).await;
    }
    for commit in commits {
        commit.await.unwrap();
    }
    let interval = Duration::from_millis(100);
    assert_eq!(began.elapsed(), interval + LATENCY);
    assert_eq!(link.count("put"), puts + 2);

    let next = link.another().open().await;
    assert_eq!(values(&next).len(), 51);
    assert_eq!(values(&next.lane(1).unwrap()), ["b"; 50]);
}

#[tokio::test(start_paused = true)]
async fn a_slot_that_is_full_or_hurried_does_not_wait_for_the_interval() {
    let log = Arc::<Link>::default().open().await;
    let (large, began) = ("x".repeat(256 << 10), Instant::now());
    for _ in 0..3 {
        append(&log, &large).await.unwrap();
    }
    let small = append(&log, "x");
    log.hurry();
    small.await.unwrap();
    assert_eq!(began.elapsed(), 4 * LATENCY);
}

#[tokio::test(start_paused = true)]
async fn slots_go_side_by_side_and_are_answered_in_order() {
    let link = Arc::<Link>::default();
    let log = link.open().await;
    link.trouble(format!("put {}", slot(1, 0)), Trouble::Held);
    let first = append(&log, "first");
    rest(200).await;
    let second = append(&log, "second");
    let empty = log.submit(&[]).unwrap();
    rest(200).await;
    assert!(link.holds("second").await && values(&log).is_empty());
    assert!(
        [&first, &second, &empty]
            .iter()
            .all(|commit| commit.outcome().is_none())
    );
    link.mend();
    empty.await.unwrap();
    assert_eq!(values(&log), ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn what_is_superseded_leaves_the_bucket_in_time_and_then_nothing_is_put() {
    let link = Arc::<Link>::default();
    let options = Options::default().compact_for_checkpoints(Compaction::full());
    let log = link.try_open(options).await.unwrap();
    append(&log, "secret").await.unwrap();
    log.submit(&[NewEntry::delete(b"k")])
        .unwrap()
        .await
        .unwrap();
    assert!(link.holds("secret").await);
    rest(301_000).await;
    assert!(!link.holds("secret").await);

    let puts = link.count("put");
    log.submit(&[]).unwrap().await.unwrap();
    log.compact(&Compaction::full()).unwrap();
    rest(3_600_000).await;
    log.shutdown().await.unwrap();
    assert_eq!(link.count("put"), puts);
}

#[tokio::test(start_paused = true)]
async fn checkpoints_bound_the_replay() {
    let link = Arc::<Link>::default();
    let log = link.open().await;
    for number in 0..1000 {
        append(&log, &number.to_string()).await.unwrap();
    }
    drop(log);
    let next = link.another();
    assert_eq!(values(&next.open().await).len(), 1000);
    assert!(next.count("get") < 270, "{}", next.count("get"));
}

#[tokio::test(start_paused = true)]
async fn writes_are_refused_while_too_much_waits() {
    let link = Arc::<Link>::default();
    let options = Options::default().max_waiting_bytes(1000);
    let log = link.try_open(options).await.unwrap();
    let large = append(&log, &"x".repeat(1000));
    let refused = log.submit(&[NewEntry::put(b"k", b"v")]);
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Busy);
    large.await.unwrap();
    append(&log, "next").await.unwrap();
}
