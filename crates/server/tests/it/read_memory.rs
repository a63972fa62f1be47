//! The memory that all reads and exports share.

use std::time::Duration;

use axum::{
    body::{self, Body},
    http::Request,
};
use bucketlog::Records;
use bucketlog_server::{Api, Options};
use futures_util::future::join_all;
use reqwest::{Client, Response};
use tokio::{io::AsyncReadExt, net::TcpListener, time::sleep};
use tower_service::Service;

use crate::support::{
    Ask, RECORDS, Served, client, eventually, head, next_text, numbered, record_of, rest_of,
    until_broken,
};

const MIB: usize = 1 << 20;
const EVENTS: &str = "text/event-stream";

/// Each way to read `events`, as its path and its `Accept`.
const READS: [(&str, &str); 9] = [
    ("/v1/stores/events/records", "*/*"),
    ("/v1/stores/events/records?follow=false", EVENTS),
    ("/v1/stores/events/records?format=csv", "*/*"),
    ("/v1/stores/events/records?fields=x", "*/*"),
    ("/v1/stores/events/records?since=1h&desc=true", "*/*"),
    (
        "/v1/stores/events/records?where=y!=1&last=99&progress=true",
        "*/*",
    ),
    (
        "/v1/stores/events/records?envelope=true&format=csv&omit=_time",
        "*/*",
    ),
    ("/v2/datasets/events/items", "*/*"),
    ("/v2/datasets/events/items?desc=1&format=jsonl", "*/*"),
];

async fn with_memory(bytes: usize) -> Served {
    let options = bucketlog::Options::default().max_read_memory(bytes as u64);
    Served::with_store(Options::default(), options.timer(false)).await
}

/// Pushes `records` twice: once on into the bucket, and once to stay in the buffer.
async fn fill(served: &Served, records: &str) {
    let push = || (served.store).push("events", Records::parse(records).unwrap());
    push().await.unwrap();
    served.store.flush("events").await.unwrap();
    push().await.unwrap();
}

/// Serves the same store through a router in another server, and gives its root.
async fn mount(served: &Served) -> String {
    let api = Api::new(served.store.clone(), Options::default()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let root = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, api.router()).into_future());
    root
}

/// Asks again after a 503, as a client would.
async fn begin(client: &Client, url: &str) -> Response {
    for _ in 0..4 {
        let response = client.get(url).send().await.unwrap();
        if response.status() != 503 {
            return response;
        }
    }
    panic!("{url} never got its memory");
}

async fn all_is_given_back(served: &Served) {
    eventually("no memory is held", async || {
        served.metric("read_memory_bytes").await == 0.0
    })
    .await;
}

#[tokio::test]
async fn every_kind_of_read_gives_the_same_at_once_with_less_memory_than_a_record() {
    let records = record_of(20_000).repeat(40);
    let (ample, scarce) = (Served::start().await, with_memory(1).await);
    fill(&ample, &records).await;
    fill(&scarce, &records).await;
    let read = async |served: &Served, (path, accept)| {
        let answer = served.get(path).header("accept", accept).answer().await;
        answer.ok().to_owned()
    };
    let reads = [&READS[..], &[("/v1/verify", "*/*")]].concat().repeat(3);
    let compared = reads.iter().map(async |&kind| {
        assert!(
            read(&scarce, kind).await == read(&ample, kind).await,
            "{kind:?}"
        );
    });
    let workbook = async {
        let answer = scarce.read("format=xlsx").await;
        assert!(answer.ok().starts_with("PK"));
    };
    tokio::join!(join_all(compared), workbook);
    all_is_given_back(&scarce).await;
}

#[tokio::test]
async fn every_kind_of_read_counts_what_its_client_has_not_taken() {
    // More than the sockets hold.
    let record = record_of(15 * MIB);
    let served = Served::start().await;
    served.push(record).await;
    for (path, accept) in READS {
        let stalled = served.get(path).header("accept", accept).send().await;
        assert_eq!(stalled.as_ref().unwrap().status(), 200);
        eventually("just its output is held", async || {
            (15 * MIB..16 * MIB).contains(&(served.metric("read_memory_bytes").await as usize))
        })
        .await;
        drop(stalled);
        all_is_given_back(&served).await;
    }
}

/// Each of the stalled readers needs all the memory, so each begins only once the one before is gone.
async fn stalled_readers_give_way(served: &Served, root: &str) {
    let record = record_of(15 * MIB);
    fill(served, &record).await;
    let (client, url) = (client(), format!("{root}{RECORDS}"));
    let mut idle = begin(&client, &format!("{url}?follow=true&last=0")).await;
    let mut stalled = Vec::new();
    for offset in [0, 1] {
        stalled.push(begin(&client, &format!("{url}?offset={offset}")).await);
        assert!(served.store.read_memory().used() <= 32 * MIB as u64);
    }

    let page = begin(&client, &format!("{url}?limit=1")).await;
    assert!(page.text().await.unwrap() == record);
    all_is_given_back(served).await;
    for response in stalled {
        assert!(until_broken(response).await.len() < record.len());
    }
    served.push(numbered(0..1)).await;
    assert_eq!(next_text(&mut idle, 8).await, numbered(0..1));
}

#[tokio::test]
async fn readers_that_stall_are_broken_off_for_one_that_waits() {
    let served = with_memory(8 * MIB).await;
    stalled_readers_give_way(&served, &format!("http://{}", served.address)).await;
}

#[tokio::test]
async fn readers_that_stall_give_way_in_another_applications_server_too() {
    let served = with_memory(8 * MIB).await;
    stalled_readers_give_way(&served, &mount(&served).await).await;
}

#[tokio::test]
async fn a_reader_may_pause_while_nobody_waits_for_memory() {
    let (served, record) = (with_memory(1).await, record_of(15 * MIB));
    served.push(record.clone()).await;
    let paused = served.get(RECORDS).send().await.unwrap();
    sleep(Duration::from_secs(4)).await;
    assert!(paused.text().await.unwrap() == record);
}

#[tokio::test]
async fn a_slow_reader_is_not_broken_off_for_one_that_waits() {
    let (served, record) = (with_memory(1).await, record_of(15 * MIB));
    served.push(record.clone()).await;
    let mut slow = served.raw(head(&format!("GET {RECORDS}"), "")).await;
    let mut piece = vec![0; 32 << 10];
    slow.read_exact(&mut piece).await.unwrap();
    let waiting = tokio::spawn(served.get(RECORDS).answer());
    // So slowly that the server is not woken to write for longer than a stall may last.
    for _ in 0..40 {
        sleep(Duration::from_millis(125)).await;
        slow.read_exact(&mut piece).await.unwrap();
    }
    assert!(rest_of(slow).await.ends_with("\r\n0\r\n\r\n"));
    assert!(waiting.await.unwrap().ok() == record);
}

#[tokio::test]
async fn a_follower_that_is_up_to_date_holds_nothing() {
    let served = Served::start().await;
    fill(&served, &numbered(0..1)).await;
    let mut followers = Vec::new();
    for (query, accept, bytes) in [
        ("", "*/*", 16),
        ("", EVENTS, 46),
        ("format=csv&fields=n", "*/*", 6),
    ] {
        let request = served.get(&format!("{RECORDS}?follow=true&{query}"));
        let mut follower = request.header("accept", accept).send().await.unwrap();
        next_text(&mut follower, bytes).await;
        followers.push(follower);
    }
    all_is_given_back(&served).await;
    assert_eq!(served.metric("open_reads").await, 3.0);
}

#[tokio::test]
async fn an_application_may_collect_replies_that_are_larger_than_the_memory() {
    let (served, records) = (with_memory(1).await, record_of(MIB).repeat(2));
    fill(&served, &records).await;
    let api = Api::new(served.store.clone(), Options::default()).unwrap();
    let mut bodies = Vec::new();
    for _ in 0..2 {
        let request = Request::get(RECORDS).body(Body::empty()).unwrap();
        let response = api.router::<()>().call(request).await.unwrap();
        bodies.push(body::to_bytes(response.into_body(), usize::MAX).await);
    }
    assert!((bodies.into_iter()).all(|body| body.unwrap() == records.repeat(2)));
}

#[tokio::test]
async fn a_record_that_unwinds_past_the_memory_is_refused_while_another_read_is_past_it() {
    let served = with_memory(2 * MIB).await;
    let (text, parts) = ("x".repeat(10_000), ["{}"; 500].join(","));
    (served.push(format!(r#"{{"x":"{text}","parts":[{parts}]}}"#))).await;
    let unwind = || {
        served
            .get("/v2/datasets/events/items?unwind=parts")
            .answer()
    };

    let other = served.store.read_memory().account(Duration::MAX);
    let past_the_limit = other.reserve(3 * MIB as u64).await.unwrap();
    (unwind().await).refused(503, "unavailable", "--max-read-memory");
    drop(past_the_limit);
    assert!(unwind().await.ok().len() > 5_000_000);
}
