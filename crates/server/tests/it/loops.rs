//! The push loops, and what must not wait for them.

use std::time::Duration;

use tokio::io::AsyncWriteExt;

use crate::{
    disk::{Disk, served_on_disk},
    support::{Ask, RECORDS, Served, client, eventually, head, next_text, numbered, rest_of},
};

const ON_LOOP: &str = "push-loop";
const ON_LOG: &str = "seglog-write";

/// Pushes on one connection until the loop itself syncs.
async fn settle_on_loop(served: &Served, disk: &Disk) {
    eventually("a loop syncs", async || {
        served.push("{}").await;
        disk.syncs.lock().last().unwrap() == ON_LOOP
    })
    .await;
}

#[tokio::test]
async fn a_loop_syncs_quick_pushes_itself_and_leaves_slow_ones_to_the_logs_thread() {
    let (served, disk) = served_on_disk().await;
    settle_on_loop(&served, &disk).await;

    *disk.sync_time.lock() = Duration::from_millis(20);
    served.push("{}").await;
    disk.syncs.lock().clear();
    for _ in 0..3 {
        served.push("{}").await;
    }
    assert_eq!(*disk.syncs.lock(), [ON_LOG; 3]);

    *disk.sync_time.lock() = Duration::ZERO;
    settle_on_loop(&served, &disk).await;
}

#[tokio::test]
async fn nothing_is_synced_on_the_callers_runtime() {
    let (served, disk) = served_on_disk().await;
    disk.syncs.lock().clear();
    settle_on_loop(&served, &disk).await;
    served.push(numbered(0..20_000)).await;
    served
        .store
        .push_values("events", [serde_json::json!({})])
        .await
        .unwrap();
    served.flush().await;
    let own = std::thread::current().name().unwrap().to_owned();
    assert!(!disk.syncs.lock().contains(&own));
}

#[tokio::test]
async fn a_sync_that_hangs_holds_back_its_push_and_nothing_else() {
    let (served, disk) = served_on_disk().await;
    settle_on_loop(&served, &disk).await;
    let url = |path: &str| format!("http://{}{path}", served.address);
    let follow = client().get(url(&format!("{RECORDS}?last=0&follow=true")));
    let mut follower = follow.send().await.unwrap();

    *disk.sync_time.lock() = Duration::MAX;
    disk.syncs.lock().clear();
    let push = tokio::spawn(served.post(RECORDS).body(numbered(0..1)).send());
    eventually("the sync begins", async || !disk.syncs.lock().is_empty()).await;
    for path in ["/healthz", "/metrics"] {
        let patient = client().get(url(path)).timeout(Duration::from_secs(60));
        patient.answer().await.ok();
    }
    let early = tokio::time::timeout(Duration::from_millis(50), follower.chunk()).await;
    assert!(early.is_err() && !push.is_finished());

    *disk.sync_time.lock() = Duration::ZERO;
    assert_eq!(push.await.unwrap().unwrap().status(), 200);
    assert_eq!(next_text(&mut follower, 1).await, numbered(0..1));
}

#[tokio::test]
async fn followers_that_are_up_to_date_read_nothing_from_the_disk() {
    let (served, disk) = served_on_disk().await;
    served.push("").await;
    let mut followers = Vec::new();
    for _ in 0..5 {
        let follow = served.get(&format!("{RECORDS}?follow=true"));
        followers.push(follow.send().await.unwrap());
    }
    for number in 0..30 {
        // The first pushes may come before a follower has begun to wait.
        if number == 10 {
            *disk.reads.lock() = 0;
        }
        let line = numbered(number..number + 1);
        served.push(line.clone()).await;
        for follower in &mut followers {
            assert_eq!(next_text(follower, line.len()).await, line);
        }
    }
    assert_eq!(*disk.reads.lock(), 0);

    // A large push comes from the log, and then they are up to date again.
    for lines in [numbered(30..20_000), numbered(0..1)] {
        served.push(lines.clone()).await;
        for follower in &mut followers {
            assert_eq!(next_text(follower, lines.len()).await, lines);
        }
    }
}

#[tokio::test]
async fn a_connection_that_moves_to_and_fro_answers_pipelined_requests_in_order() {
    let served = Served::start().await;
    let push = |number: u64| {
        let (body, head) = (numbered(number..number + 1), "HTTP/1.1\r\nHost: localhost");
        format!(
            "POST {RECORDS} {head}\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
    };
    let read = format!("GET {RECORDS}?last=1 HTTP/1.1\r\nHost: localhost\r\n\r\n");
    let round = |round: u64| String::from_iter((0..3).map(|n| push(round * 3 + n))) + &read;
    let mut socket = served.raw(String::from_iter((0..20).map(round))).await;
    socket
        .write_all(head("GET /healthz", "").as_bytes())
        .await
        .unwrap();

    let replies = rest_of(socket).await;
    let mut rest = &replies[..];
    for number in 0..60 {
        rest = rest.split_once(&format!("\"offset\":{number},")).unwrap().1;
        if number % 3 == 2 {
            rest = rest.split_once(&numbered(number..number + 1)).unwrap().1;
        }
    }
    assert!(rest.ends_with(r#"{"status":"ok"}"#), "{rest}");
}
