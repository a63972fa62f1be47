//! Replies in gzip and Zstandard.

use std::{
    io::{self, Read},
    time::Duration,
};

use reqwest::{Method, RequestBuilder, Response};

use crate::support::{Ask, RECORDS, Served, eventually, numbered, record_of};

const CODINGS: [&str; 2] = ["gzip", "zstd"];

fn ask(served: &Served, path: &str, codings: &str) -> RequestBuilder {
    served.get(path).header("accept-encoding", codings)
}

/// What a client that stops after one member or frame gets, and whether that was complete.
fn decode(coding: &str, mut coded: &[u8]) -> (String, bool) {
    let mut decoder: Box<dyn Read> = match coding {
        "gzip" => Box::new(flate2::bufread::GzDecoder::new(&mut coded)),
        _ => Box::new((zstd::Decoder::with_buffer(&mut coded).unwrap()).single_frame()),
    };
    let mut text = Vec::new();
    let is_complete = io::copy(&mut decoder, &mut text).is_ok();
    drop(decoder);
    let text = String::from_utf8(text).unwrap();
    (text, is_complete && coded.is_empty())
}

struct Follower {
    response: Response,
    coded: Vec<u8>,
}

impl Follower {
    async fn start(request: RequestBuilder) -> Self {
        let (response, coded) = (request.send().await.unwrap(), Vec::new());
        Self { response, coded }
    }

    fn decoded(&self) -> (String, bool) {
        let coding = &self.response.headers()["content-encoding"];
        decode(coding.to_str().unwrap(), &self.coded)
    }

    async fn has_had(&mut self, expected: &str) {
        while self.decoded().0.len() < expected.len() {
            let next = tokio::time::timeout(Duration::from_secs(120), self.response.chunk());
            let chunk = next.await.expect("something is held back");
            self.coded.extend(chunk.unwrap().expect("the reply ended"));
        }
        assert!(self.decoded().0 == expected);
    }

    /// Tells whether the connection took the reply for complete.
    async fn read_to_end(&mut self) -> bool {
        loop {
            match self.response.chunk().await {
                Ok(Some(chunk)) => self.coded.extend(chunk),
                end => return end.is_ok(),
            }
        }
    }
}

async fn holds_no_memory(served: &Served) {
    let memory = served.store.read_memory();
    eventually("no memory is held", async || memory.used() == 0).await;
}

#[tokio::test]
async fn the_coding_is_the_one_that_the_client_weighs_highest() {
    let served = Served::start().await;
    served.push(numbered(0..1)).await;
    for (asked, query, expected) in [
        ("", "", None),
        ("br, deflate", "", None),
        ("X-GZIP", "", Some("gzip")),
        ("gzip, br, zstd", "", Some("zstd")),
        ("gzip, br, zstd", "follow=true&limit=1", Some("gzip")),
        ("gzip;q=0.9, zstd", "follow=true&limit=1", Some("zstd")),
        ("gzip ; Q=0.6,zstd;q=0.5", "", Some("gzip")),
        ("gzip;q=0, zstd;q=0.000", "", None),
        ("gzip;q=0.5, identity", "", None),
        ("gzip;q=0.001", "", Some("gzip")),
        ("*", "", Some("gzip")),
        ("gzip;q=0, *", "", Some("zstd")),
        ("*;q=0", "", None),
        ("zstd;q=NaN, gzip;q=2, ;;,", "", None),
        ("gzip, zstd", "format=xlsx", None),
    ] {
        let path = format!("{RECORDS}?{query}");
        let answer = ask(&served, &path, asked).answer().await;
        let coding = answer.headers.get("content-encoding");
        assert_eq!(coding.map(|it| it.to_str().unwrap()), expected, "{asked}");
        assert_eq!(answer.header("vary"), "Accept-Encoding");
    }
}

#[tokio::test]
async fn every_kind_of_reply_decodes_to_what_it_is_plain() {
    let served = Served::start().await;
    served.push(numbered(0..20_000)).await;
    served.flush().await;
    served.push(record_of(1_500_000)).await;
    for (path, shrinks) in [
        (RECORDS, true),
        ("/v1/stores/events/records?format=csv", true),
        ("/v1/stores/events/records?limit=1", false),
        ("/v1/stores/events/records?limit=0", false),
        ("/v2/datasets/events/items?desc=1", true),
        ("/openapi.json", true),
    ] {
        let plain = served.get(path).answer().await;
        assert_eq!(plain.header("vary"), "Accept-Encoding");
        for coding in CODINGS {
            let coded = ask(&served, path, coding).answer().await;
            assert_eq!(coded.header("content-encoding"), coding);
            assert!(decode(coding, &coded.bytes) == (plain.text.clone(), true));
            assert_eq!(coded.bytes.len() < plain.bytes.len() / 2, shrinks, "{path}");
        }
    }
    holds_no_memory(&served).await;
}

#[tokio::test]
async fn a_refusal_and_a_short_answer_stay_plain_and_a_head_has_the_headers_of_its_get() {
    let served = Served::start().await;
    (ask(&served, RECORDS, "gzip").answer().await).refused(404, "not_found", "events");
    ask(&served, "/healthz", "gzip").answer().await.json();

    let head = served.request(Method::HEAD, "/openapi.json");
    let head = head.header("accept-encoding", "gzip").answer().await;
    let get = ask(&served, "/openapi.json", "gzip").answer().await;
    assert_eq!(head.header("content-encoding"), "gzip");
    assert_eq!(head.header("content-length"), get.bytes.len().to_string());
}

#[tokio::test]
async fn a_follower_gets_each_push_at_once_and_holds_no_memory_between_them() {
    for coding in CODINGS {
        let served = Served::start().await;
        served.push("").await;
        let path = format!("{RECORDS}?follow=true&limit=40002");
        let mut follower = Follower::start(ask(&served, &path, coding)).await;
        for pushed in [0..1, 1..20_000, 20_000..20_001, 20_001..40_002] {
            served.push(numbered(pushed.clone())).await;
            follower.has_had(&numbered(0..pushed.end)).await;
            holds_no_memory(&served).await;
        }
        assert!(follower.read_to_end().await && follower.decoded().1);
        let share = follower.coded.len() * 100 / numbered(0..40_002).len();
        assert!(share < if coding == "gzip" { 35 } else { 70 }, "{share}%");
    }
}

#[tokio::test]
async fn an_event_and_a_keep_alive_are_not_held_back() {
    let served = Served::start().await;
    served.push(numbered(0..1)).await;
    let mut followers = Vec::new();
    for coding in CODINGS {
        let request = ask(&served, RECORDS, coding).header("accept", "text/event-stream");
        followers.push(Follower::start(request).await);
    }
    for follower in &mut followers {
        follower.has_had("id: 1:0\ndata: {\"n\":0}\n\n:\n\n").await;
    }
}

#[tokio::test]
async fn a_broken_reply_gives_its_good_records_and_is_complete_to_neither_http_nor_a_decoder() {
    let served = Served::start().await;
    for records in [0..10_000, 10_000..10_001] {
        served.push(numbered(records)).await;
        served.flush().await;
    }
    served.bucket.lose_object(1).await;
    for coding in CODINGS {
        let mut reader = Follower::start(ask(&served, RECORDS, coding)).await;
        assert!(!reader.read_to_end().await);
        assert!(reader.decoded() == (numbered(0..10_000), false));
    }
    holds_no_memory(&served).await;
}

#[tokio::test]
async fn without_memory_to_spare_a_reply_is_right_but_not_smaller() {
    let scarce = bucketlog::Options::default().max_read_memory(1);
    let served = Served::with_store(Default::default(), scarce).await;
    served.push(numbered(0..30_000)).await;
    for coding in CODINGS {
        let coded = ask(&served, RECORDS, coding).answer().await.bytes;
        assert!(decode(coding, &coded) == (numbered(0..30_000), true));
        assert!(coded.len() > numbered(0..30_000).len());
        let metrics = ask(&served, "/metrics", coding).answer().await;
        assert!(metrics.ok().contains("bucketlog_"));
    }
}
