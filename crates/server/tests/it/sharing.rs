//! No caller can keep the server's limits from the others.

use std::{io::Write, thread, time::Duration};

use bucketlog::{Records, SequentialStore};
use bucketlog_server::{Options, Right, Server, Token, Tokens};
use futures_util::future::join_all;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    task::spawn_blocking,
};

use crate::support::{Ask, RECORDS, Served, eventually, head, record_of, rest_of, until_broken};

/// A server for the tokens `greedy` and `modest`.
async fn shared(options: Options) -> Served {
    let token = |secret| {
        let token = Token::new("test", secret).stores(["*".parse().unwrap()]);
        token.rights([Right::Read, Right::Append])
    };
    let tokens = Tokens::new(["greedy", "modest"].map(token)).unwrap();
    Served::with(options.tokens(tokens)).await
}

async fn gauge(served: &Served, name: &str) -> f64 {
    let page = served.get("/metrics").bearer_auth("modest").answer().await;
    let name = format!("bucketlog_{name} ");
    let value = page.ok().lines().find_map(|line| line.strip_prefix(&name));
    value.unwrap().parse().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_that_holds_every_read_gives_half_of_them_up() {
    let served = shared(Options::default().max_reads(4)).await;
    let follow = async |token| {
        let request = served.get(&format!("{RECORDS}?follow=true&wait=true"));
        request.bearer_auth(token).send().await.unwrap()
    };
    let mut replies = Vec::new();
    for token in ["greedy"; 5]
        .into_iter()
        .chain(["modest"; 3])
        .chain(["greedy"])
    {
        replies.push(follow(token).await);
    }
    let statuses = Vec::from_iter(replies.iter().map(|reply| reply.status().as_u16()));
    assert_eq!(statuses, [200, 200, 200, 200, 503, 200, 200, 503, 503]);
    for newest in replies.drain(2..4) {
        assert_eq!(until_broken(newest).await, "");
    }
    served
        .store
        .push("events", Records::parse("{}").unwrap())
        .await
        .unwrap();
    assert_eq!(replies[0].chunk().await.unwrap().unwrap(), "{}\n");
    assert_eq!(gauge(&served, "broken_reads_total").await, 0.0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_whose_slow_bodies_hold_all_memory_gives_the_newest_up() {
    const BODY: usize = 1 << 20;
    let served = shared(Options::default().max_body(BODY).max_in_flight(4 * BODY)).await;
    let more = format!("Authorization: Bearer greedy\r\nContent-Length: {BODY}\r\n");
    let unfinished = head(&format!("POST {RECORDS}"), &more) + &record_of(BODY)[..BODY - 1];
    let mut senders = Vec::new();
    for count in 1..=4 {
        senders.push(served.raw(&unfinished).await);
        let held = (count * (BODY - 1)) as f64;
        eventually("the body is held", async || {
            gauge(&served, "in_flight_bytes").await == held
        })
        .await;
    }
    let push = |token| {
        served
            .post(RECORDS)
            .bearer_auth(token)
            .body(record_of(BODY / 2))
    };
    push("greedy").answer().await.refused(503, "busy", "bodies");
    push("modest").answer().await.ok();
    let mut status = [0; 12];
    senders[3].read_exact(&mut status).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 503");
    senders[0].write_all(b"\n").await.unwrap();
    assert!(rest_of(senders.remove(0)).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test(flavor = "multi_thread")]
async fn bodies_that_take_minutes_hold_up_no_small_one_and_stop_when_their_clients_go() {
    let served = shared(Options::default()).await;
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let slow = zstd(&"{\"a\":[\n".repeat(2_000_000));
    let more = format!(
        "Authorization: Bearer greedy\r\nContent-Encoding: zstd\r\nContent-Length: {}\r\n",
        slow.len()
    );
    let request = [
        head(&format!("POST {RECORDS}?invalid=skip"), &more).as_bytes(),
        &slow,
    ]
    .concat();
    let senders = join_all((0..12).map(|_| served.raw(&request))).await;
    let in_flight = async || gauge(&served, "in_flight_bytes").await;
    eventually("all are being read", async || {
        in_flight().await == 12.0 * 14e6
    })
    .await;

    for token in ["greedy", "modest"] {
        let small = served
            .post("/v1/stores/other/records")
            .bearer_auth(token)
            .body(zstd("{}"));
        small.header("content-encoding", "zstd").answer().await.ok();
    }
    assert_eq!(in_flight().await, 12.0 * 14e6);
    drop(senders);
    eventually("the work has stopped", async || in_flight().await == 0.0).await;
    assert!(served.store.info("events").await.is_err());
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_without_a_token_are_few_and_small_and_keep_nobody_out() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let served = shared(Options::default()).await;
    let too_long = head("GET /healthz", &format!("X: {}\r\n", "x".repeat(200 << 10)));
    let mut socket = served.raw("").await;
    // The server may hang up before it has all of the request.
    socket.write_all(too_long.as_bytes()).await.ok();
    let mut status = [0; 12];
    assert!(socket.read_exact(&mut status).await.is_err() || &status == b"HTTP/1.1 431");

    let follow = served.get(&format!("{RECORDS}?follow=true&wait=true"));
    let mut follower = follow.bearer_auth("modest").send().await.unwrap();
    let mut strangers = Vec::new();
    for _ in 0..1100 {
        strangers.push(served.raw("GET / HTTP/1.1\r\nX: ").await);
    }
    served
        .post(RECORDS)
        .bearer_auth("modest")
        .body("{}")
        .answer()
        .await
        .ok();
    assert!(!matches!(strangers[0].read(&mut [0]).await, Ok(1)));
    assert_eq!(follower.chunk().await.unwrap().unwrap(), "{}\n");
}

#[tokio::test]
async fn a_busy_server_reads_what_a_connection_has_sent_before_it_closes_that_to_make_room() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let dir = tempfile::tempdir().unwrap();
    let store = SequentialStore::open(&dir).await.unwrap();
    let server = Server::bind(([127, 0, 0, 1], 0).into(), Options::default());
    let server = server.await.unwrap();
    let (address, request) = (server.address(), head("GET /healthz", ""));
    let clients = async {
        let sockets = Vec::from_iter((0..1100).map(|_| {
            let mut socket = std::net::TcpStream::connect(address).unwrap();
            socket.write_all(request.as_bytes()).unwrap();
            socket
        }));
        // The server goes on accepting, but each connection's task waits behind these.
        for _ in 0..2000 {
            tokio::spawn(async { thread::sleep(Duration::from_millis(1)) });
        }
        let replies =
            spawn_blocking(move || Vec::from_iter(sockets.iter().map(std::io::read_to_string)));
        let replies = replies.await.unwrap().into_iter().flatten();
        let answered = replies.filter(|reply| reply.starts_with("HTTP/1.1 200"));
        assert_eq!(answered.count(), 1100);
    };
    server.run(store, clients).await.unwrap();
}

#[tokio::test]
async fn a_page_of_stores_ends_early_if_they_have_very_many_field_names() {
    let served = Served::start().await;
    let fields = Vec::from_iter((0..2000).map(|n| format!("\"{n:0100}\":0")));
    let record = Records::parse(format!("{{{}}}", fields.join(","))).unwrap();
    for store in 0..60 {
        served
            .store
            .push(&format!("s{store:02}"), record.clone())
            .await
            .unwrap();
    }
    let (mut after, mut listed) = (Some(String::new()), 0);
    while let Some(last) = after {
        let answer = served
            .get(&format!("/v1/stores?after={last}"))
            .answer()
            .await;
        assert!(answer.bytes.len() < 2 << 20);
        let page = answer.json();
        assert_eq!(page["stores"][0]["fields_cut"], true);
        listed += page["stores"].as_array().unwrap().len();
        after = page["next"].as_str().map(str::to_owned);
    }
    assert_eq!(listed, 60);
}
