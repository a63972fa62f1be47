use std::{sync::Arc, time::Duration};

use bucketlog_client::{Client, ErrorKind, Offset, Producer, ProducerOptions, Receipt};
use futures_util::{FutureExt, future::try_join_all};
use serde_json::json;
use tokio::sync::{Notify, Semaphore};

use super::{AMPLE, Host, every_other, failure};
use crate::support::numbered;

with_every_buffer!(
    each_record_is_at_its_offset_once_through_kills_and_lost_replies,
    closing_in_an_outage_counts_what_is_unknown_and_what_was_not_sent,
    after_a_batch_in_doubt_the_producer_goes_on_and_repeats_nothing,
    a_deleted_store_begins_anew_unless_the_generation_is_named,
);

/// How the answer to a push ends.
const PUSHED: &str = "\"generation\":1}";

async fn send(producer: &Producer, n: u64) -> Receipt {
    producer.send(&json!({"n": n})).await.unwrap()
}

/// A producer with its first record stored, so that each further answer is to a batch.
async fn under_way(client: &Client, options: ProducerOptions) -> Producer {
    let producer = client.producer_with("s", options).await.unwrap();
    assert_eq!(send(&producer, 0).await.await, Ok(Offset::ZERO));
    producer
}

async fn each_record_is_at_its_offset_once_through_kills_and_lost_replies(host: &mut Host) {
    const EACH: u64 = 500;
    let (answered, mut loses) = (Arc::new(Semaphore::new(0)), every_other());
    let tell = Arc::clone(&answered);
    host.lose(PUSHED, move || {
        tell.add_permits(1);
        loses()
    });
    let options = ProducerOptions::default().memory(2000);
    let producer = host.client.producer_with("s", options).await.unwrap();
    let tasks = Vec::from_iter((0..8).map(|task| {
        let producer = producer.clone();
        tokio::spawn(async move {
            let mut receipts = Vec::new();
            for n in task * EACH..(task + 1) * EACH {
                receipts.push(send(&producer, n).await);
            }
            try_join_all(receipts).await.unwrap()
        })
    }));
    // The memory makes for more than 20 batches, so both kills come in the middle.
    for _ in 0..2 {
        answered.acquire_many(5).await.unwrap().forget();
        host.start("");
    }
    let offsets = try_join_all(tasks).await.unwrap();
    assert_eq!(producer.close(AMPLE).await, Ok(8 * EACH));

    assert!(offsets.iter().all(|of_task| of_task.is_sorted()));
    let stored = host.stored().await;
    let stored = Vec::from_iter(stored.split_inclusive('\n'));
    assert_eq!(stored.len() as u64, 8 * EACH);
    let at_offsets = offsets
        .concat()
        .into_iter()
        .map(|at| stored[at.get() as usize]);
    assert!(String::from_iter(at_offsets) == numbered(0..8 * EACH));
}

async fn closing_in_an_outage_counts_what_is_unknown_and_what_was_not_sent(host: &mut Host) {
    // It has room for three records.
    let producer = under_way(&host.client, ProducerOptions::default().memory(24)).await;
    let lost = Arc::new(Notify::new());
    let tell = Arc::clone(&lost);
    host.lose(PUSHED, move || {
        tell.notify_one();
        true
    });
    let in_doubt = send(&producer, 1).await;
    lost.notified().await;
    let waiting = [send(&producer, 2).await, send(&producer, 3).await];
    let mut without_room = Box::pin(producer.send_json("{}"));
    assert!((&mut without_room).now_or_never().is_none());

    let left = producer.close(Duration::ZERO).await.unwrap_err();
    assert_eq!((left.stored, left.unknown, left.not_stored), (1, 1, 2));
    assert_eq!(failure(in_doubt.await), ErrorKind::OutcomeUnknown);
    for receipt in waiting {
        assert_eq!(failure(receipt.await), ErrorKind::Unavailable);
    }
    assert_eq!(failure(without_room.await), ErrorKind::Closed);
    assert_eq!(producer.close(AMPLE).await, Err(left));
    assert_eq!(host.stored().await, numbered(0..2));
}

async fn after_a_batch_in_doubt_the_producer_goes_on_and_repeats_nothing(host: &mut Host) {
    let hasty = host.client.clone().retry_for(Duration::ZERO);
    let producer = under_way(&hasty, ProducerOptions::default()).await;
    host.lose(PUSHED, || true);
    let outcome = async |n| send(&producer, n).await.await;
    assert_eq!(failure(outcome(1).await), ErrorKind::OutcomeUnknown);
    // The empty push that begins a new sequence gets no answer either.
    assert_eq!(failure(outcome(99).await), ErrorKind::Unavailable);
    host.cut(|_| false);
    // It is the same text as the one in doubt, and must not be taken for its repeat.
    assert_eq!(outcome(1).await, Ok(2.into()));
    let left = producer.close(AMPLE).await.unwrap_err();
    assert_eq!((left.stored, left.unknown, left.not_stored), (2, 1, 1));
    assert_eq!(host.stored().await, numbered(0..2) + &numbered(1..2));
}

async fn a_deleted_store_begins_anew_unless_the_generation_is_named(host: &mut Host) {
    let client = &host.client;
    let free = under_way(client, ProducerOptions::default()).await;
    let options = ProducerOptions::default().generation(1);
    let bound = client.producer_with("s", options).await.unwrap();
    assert_eq!(send(&bound, 1).await.await, Ok(1.into()));
    client.delete("s").await.unwrap();
    assert_eq!(send(&free, 2).await.await, Ok(Offset::ZERO));
    assert_eq!(failure(send(&bound, 3).await.await), ErrorKind::Conflict);
    client.close_store("s").await.unwrap();
    assert_eq!(failure(send(&free, 4).await.await), ErrorKind::Closed);
    assert_eq!(host.stored().await, numbered(2..3));
}

#[test]
fn batches_keep_to_the_servers_limits_and_a_dropped_producer_delivers_the_rest() {
    Host::run("--max-body 1KiB", async |host| {
        let producer = host.client.producer("s").await.unwrap();
        let mut receipts = Vec::new();
        for n in 0..1000 {
            receipts.push(send(&producer, n).await);
            let large = json!({"text": "x".repeat(1024)});
            assert_eq!(failure(producer.send(&large).await), ErrorKind::TooLarge);
            assert_eq!(failure(producer.send(&n).await), ErrorKind::InvalidInput);
        }
        drop(producer);
        let offsets = try_join_all(receipts).await.unwrap();
        assert!(offsets.into_iter().map(Offset::get).eq(0..1000));
        assert_eq!(host.stored().await, numbered(0..1000));
    });
}

#[test]
fn a_lost_answer_and_then_a_lost_disk_store_nothing_twice() {
    Host::run("", async |host| {
        let producer = host.client.producer("s").await.unwrap();
        let (lost, address) = (Arc::new(Notify::new()), Arc::clone(&host.address));
        let tell = Arc::clone(&lost);
        host.lose("\"count\":1,\"generation\":1}", move || {
            *address.lock() = None;
            tell.notify_one();
            true
        });
        let receipt = send(&producer, 0).await;
        lost.notified().await;
        host.direct().await.flush("s").await.unwrap();
        host.kill();
        host.sandbox.run("recover --dir new --bucket objects").ok();
        host.start("--dir new");
        assert_eq!(failure(receipt.await), ErrorKind::OutcomeUnknown);
        assert_eq!(send(&producer, 1).await.await, Ok(1.into()));
        assert_eq!(host.stored().await, numbered(0..2));
    });
}

#[test]
fn a_plain_push_is_not_stored_twice_across_a_recovery() {
    Host::run("", async |host| {
        let direct = host.direct().await;
        direct.push_values("s", [json!({"n": 0})]).await.unwrap();
        let (lost, address) = (Arc::new(Notify::new()), Arc::clone(&host.address));
        let tell = Arc::clone(&lost);
        host.lose("\"count\":1,\"generation\":1}", move || {
            *address.lock() = None;
            tell.notify_one();
            true
        });
        let client = host.client.clone();
        let push = tokio::spawn(async move { client.push_values("s", [json!({"n": 1})]).await });
        lost.notified().await;
        direct.flush("s").await.unwrap();
        host.kill();
        host.sandbox.run("recover --dir new --bucket objects").ok();
        host.start("--dir new");
        assert_eq!(failure(push.await.unwrap()), ErrorKind::OutcomeUnknown);
        assert_eq!(host.stored().await, numbered(0..2));
    });
}
