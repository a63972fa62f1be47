use std::time::Duration;

use bucketlog_server::Options;
use tokio::{io::AsyncWriteExt, time::sleep};

use crate::{
    pushing::gzip,
    support::{
        Ask, RECORDS, Served, eventually, head, next_text, numbered, record_of, rest_of,
        until_broken,
    },
};

const LIMIT: usize = 200_000;

fn push_head(framing: &str) -> String {
    head(&format!("POST {RECORDS}"), &format!("{framing}\r\n"))
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_however_it_is_sent() {
    let served = Served::with(Options::default().max_body(LIMIT)).await;
    let too_large = record_of(LIMIT + 1);
    let plain = served.post(RECORDS).body(too_large.clone());
    plain
        .answer()
        .await
        .refused(413, "too_large", "200000 bytes");
    let packed = served.post(RECORDS).header("content-encoding", "gzip");
    (packed.body(gzip(too_large.as_bytes())).answer().await).refused(413, "too_large", "");

    // The first two are refused while they are unfinished. The last reads only once it has sent all.
    for request in [
        push_head("Content-Length: 99999999999"),
        push_head("Transfer-Encoding: chunked") + &format!("{:x}\r\n{too_large}", LIMIT + 1),
        push_head("Content-Length: 16000000") + &record_of(16_000_000),
    ] {
        let reply = rest_of(served.raw(request).await).await;
        assert!(
            reply.starts_with("HTTP/1.1 413") && reply.contains("too_large"),
            "{reply}"
        );
    }
    assert_eq!(served.push(record_of(LIMIT)).await["offset"], 0);
    assert_eq!(served.metric("in_flight_bytes").await, 0.0);
    assert_eq!(
        served
            .metric("refused_pushes_total{type=\"too_large\"}")
            .await,
        5.0
    );
}

#[tokio::test]
async fn a_record_that_is_too_large_or_too_deep_spoils_its_whole_push() {
    let served = Served::start().await;
    let large = numbered(0..1) + &record_of((16 << 20) + 2);
    (served.post(RECORDS).body(large).answer().await).refused(413, "too_large", "16 MiB");
    let deep = numbered(0..1) + "{\"a\":" + &"[".repeat(100_000);
    (served.post(RECORDS).body(deep).answer().await).refused(400, "invalid_input", "128");
    assert_eq!(served.push("{}").await["offset"], 0);
}

#[tokio::test]
async fn when_large_bodies_fill_their_room_another_is_refused_and_small_ones_go_on() {
    let options = Options::default().max_body(LIMIT).max_in_flight(LIMIT);
    let served = Served::with(options.sender_timeout(Duration::from_secs(600))).await;
    let (large, head_only) = (
        record_of(LIMIT),
        push_head(&format!("Content-Length: {LIMIT}")),
    );
    let _only_declared = served.raw(&head_only).await;
    let mut unfinished = served.raw(head_only + &large[..LIMIT - 1]).await;
    let nearly_all = (LIMIT - 1) as f64;
    eventually("it is held", async || {
        served.metric("in_flight_bytes").await == nearly_all
    })
    .await;

    let second = served.post(RECORDS).body(large.clone()).answer().await;
    second.refused(503, "busy", "try again");
    assert_eq!(second.header("retry-after"), "1");
    assert_eq!(served.push("{}").await["offset"], 0);

    unfinished.write_all(b"\n").await.unwrap();
    assert!(rest_of(unfinished).await.starts_with("HTTP/1.1 200"));
    assert_eq!(served.push(large).await["offset"], 2);
}

#[tokio::test]
async fn a_sender_that_stalls_or_trickles_is_cut_off() {
    let served = Served::with(Options::default().sender_timeout(Duration::from_millis(300))).await;
    let unfinished_head = served.raw("POST /v1/sto").await;
    let stalled = served.raw(push_head("Content-Length: 100") + "{}\n").await;
    let mut trickling = served
        .raw(push_head("Content-Length: 1000000") + "{}\n")
        .await;
    while trickling.try_read(&mut [0]).is_err() {
        trickling.write_all(b" ").await.unwrap();
        sleep(Duration::from_millis(30)).await;
    }
    for socket in [stalled, trickling] {
        let reply = rest_of(socket).await;
        assert!(
            reply.contains(" 408 ") && reply.contains("too_slow"),
            "{reply}"
        );
    }
    assert_eq!(rest_of(unfinished_head).await, "");
    assert!(served.store.list(None, 1).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_read_past_the_limit_is_refused_until_another_ends() {
    let served = Served::with(Options::default().max_reads(1)).await;
    served.push("{}").await;
    let follower = served
        .get(&format!("{RECORDS}?follow=true"))
        .send()
        .await
        .unwrap();
    served.read("").await.refused(503, "busy", "reads");
    served.push("{}").await;
    drop(follower);
    eventually("its place is free", async || {
        served.read("").await.status == 200
    })
    .await;
}

#[tokio::test]
async fn a_full_buffer_refuses_a_push_with_a_time_to_come_back() {
    let small = bucketlog::Options::default()
        .max_buffer(1000)
        .full_wait(Duration::from_millis(50));
    let served = Served::with_store(Options::default(), small).await;
    served.push(record_of(900)).await;
    served.bucket.refuse_puts(true);
    let answer = served.post(RECORDS).body(record_of(900)).answer().await;
    answer.refused(503, "full", "uploads");
    assert_eq!(answer.header("retry-after"), "1");
    assert_eq!(served.read("").await.ok(), record_of(900));
}

#[tokio::test]
async fn a_refusal_that_leaves_the_body_unread_says_that_the_connection_ends() {
    let served = Served::with(Options::default().max_body(LIMIT)).await;
    for path in [RECORDS, "/v1/stores/Bad/records?x=1", "/nowhere"] {
        let request =
            format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999\r\n\r\n");
        let reply = rest_of(served.raw(request).await).await;
        assert!(reply.contains("\r\nconnection: close\r\n"), "{reply}");
    }
}

#[tokio::test]
async fn a_reader_that_stalls_is_broken_off_and_an_idle_follower_is_not() {
    let served = Served::with(Options::default().reader_timeout(Duration::from_millis(300))).await;
    // More than the sockets hold.
    served.push(record_of(1 << 20).repeat(24)).await;
    let idle = served.get(&format!("{RECORDS}?follow=true&last=0"));
    let mut idle = idle.send().await.unwrap();
    let stalled = served.get(RECORDS).send().await.unwrap();
    eventually("its place is free", async || {
        served.metric("open_reads").await == 1.0
    })
    .await;
    assert!(until_broken(stalled).await.len() < 24 << 20);
    served.push(numbered(0..1)).await;
    assert_eq!(next_text(&mut idle, 8).await, numbered(0..1));
}
