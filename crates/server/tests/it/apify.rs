//! Apify's dataset API, for what its clients do not show. `cargo xtask apify` runs the clients.

use bucketlog_server::Options;
use reqwest::Method;

use crate::support::{Answer, Ask, Served, numbered};

const DATASET: &str = "/v2/datasets/events";
const ITEMS: &str = "/v2/datasets/events/items";

async fn items(served: &Served, query: &str) -> Answer {
    served.get(&format!("{ITEMS}?{query}")).answer().await
}

fn pagination(answer: &Answer) -> [&str; 5] {
    ["total", "offset", "limit", "count", "desc"]
        .map(|name| answer.header(&format!("x-apify-pagination-{name}")))
}

fn backwards(lines: &str) -> String {
    lines.split_inclusive('\n').rev().collect()
}

#[tokio::test]
async fn creating_and_pushing_answer_201_and_deleting_204() {
    let served = Served::start().await;
    let create = || served.post("/v2/datasets?name=Events").answer();
    let created = create().await;
    assert_eq!(created.status, 201);
    assert!(created.header("location").ends_with(DATASET));
    let pushed = served.post(ITEMS).body(r#"[{"p":1.10}]"#).answer().await;
    assert_eq!((pushed.status, &*pushed.text), (201, "{}"));
    assert_eq!(create().await.json()["data"]["itemCount"], 1);
    assert_eq!(served.read("").await.ok(), "{\"p\":1.10}\n");

    served.store.close_store("events").await.unwrap();
    let refused = served.post(ITEMS).body("{}").answer().await;
    refused.refused(409, "closed", "closed");

    let delete = || served.request(Method::DELETE, DATASET).answer();
    assert_eq!(delete().await.status, 204);
    delete().await.refused(404, "record-not-found", "events");
    let late = served.post(ITEMS).body("{}").answer().await;
    late.refused(404, "record-not-found", "get-or-create");
    assert_eq!(served.store.list(None, 1).await.unwrap(), []);
}

#[tokio::test]
async fn the_count_header_is_of_scanned_items() {
    let served = Served::start().await;
    served.push("{}{}{\"a\":1}{}{}").await;
    let page = items(&served, "format=jsonl&offset=1&limit=3&clean=1&chunkSize=3").await;
    assert_eq!(page.ok(), "{\"a\":1}\n");
    assert_eq!(pagination(&page), ["5", "1", "3", "3", "false"]);
    let past = items(&served, "offset=9&limit=0&desc=1").await;
    assert_eq!(past.ok(), "[]\n");
    assert_eq!(pagination(&past), ["5", "9", "999999999999", "0", "true"]);
    let most = items(&served, &format!("offset={0}&limit={0}", u64::MAX)).await;
    assert_eq!(most.ok(), "[]\n");
}

#[tokio::test]
async fn a_trimmed_store_is_a_dataset_of_what_is_left() {
    let served = Served::start().await;
    served.push(numbered(0..10)).await;
    served.store.trim("events", 6).await.unwrap();
    let dataset = served.get(DATASET).answer().await.json();
    assert_eq!(dataset["data"]["itemCount"], 4);
    let page = items(&served, "format=jsonl&offset=1").await;
    assert_eq!((page.ok(), pagination(&page)[0]), (&*numbered(7..10), "4"));
    let page = items(&served, "format=jsonl&offset=1&desc=true").await;
    assert_eq!(page.ok(), backwards(&numbered(6..9)));
}

#[tokio::test]
async fn desc_crosses_objects_the_buffer_and_records_too_large_for_one_page() {
    let served = Served::start().await;
    let large = |n| format!("{{\"n\":{n},\"x\":\"{}\"}}\n", "x".repeat(900_000));
    let parts = [
        numbered(0..700),
        (700..712).map(large).collect(),
        numbered(712..3000),
    ];
    for part in &parts {
        served.push(part.clone()).await;
        served.flush().await;
    }
    served.push(numbered(3000..3100)).await;
    let all = parts.concat() + &numbered(3000..3100);
    let read = items(&served, "format=jsonl&desc=1").await;
    assert!(read.ok() == backwards(&all));
    let window = items(&served, "format=jsonl&desc=1&offset=50&limit=300").await;
    assert_eq!(window.ok(), backwards(&numbered(2750..3050)));
}

#[tokio::test]
async fn what_would_change_the_answer_is_refused_and_not_ignored() {
    let served = Served::start().await;
    served.push(r#"{"a.b":1,"a":{"b":2}}"#).await;
    for (query, words) in [
        ("view=overview", "views"),
        ("outputFields=b&fields=a", "outputFields"),
        ("simplified=1", "simplified"),
        ("skipFailedPages=1", "skipFailedPages"),
        ("method=POST", "method"),
        ("format=xml", "xml"),
        ("desc=maybe", "desc"),
        ("offset=-1", "offset"),
        ("format=csv&delimiter=ab", "delimiter"),
        ("flatten=a", "a.b"),
    ] {
        let answer = items(&served, query).await;
        answer.refused(400, "invalid-request", words);
    }
}

#[tokio::test]
async fn refusals_have_apifys_types() {
    let served = Served::with(Options::default().max_body(1000)).await;
    served.push("").await;
    let large = served.post(ITEMS).body(" ".repeat(1001)).answer().await;
    large.refused(413, "request-too-large", "1000");
    let encoded = served.post(ITEMS).header("content-encoding", "lzma");
    (encoded.answer().await).refused(415, "unsupported-content-encoding", "gzip");
    let patch = served.request(Method::PATCH, ITEMS).answer().await;
    patch.refused(405, "method-not-allowed", "Allow");
    let no_name = served.get("/v2/datasets/a%20b").answer().await;
    no_name.refused(404, "record-not-found", "a b");
    let bad_name = served.post("/v2/datasets?name=a%20b").answer().await;
    bad_name.refused(400, "invalid-request", "not a store name");
}

#[tokio::test]
async fn every_route_keeps_the_access_rules() {
    let tokens = Options::default()
        .write_token("a-long-write-token")
        .read_token("a-long-read-token");
    let (guarded, open) = (Served::with(tokens).await, Served::start().await);
    for (method, path) in [
        (Method::GET, "/v2/datasets"),
        (Method::POST, "/v2/datasets"),
        (Method::GET, DATASET),
        (Method::PUT, DATASET),
        (Method::DELETE, DATASET),
        (Method::GET, ITEMS),
        (Method::POST, ITEMS),
        (Method::GET, "/v2/datasets/events/statistics"),
    ] {
        let request = || guarded.request(method.clone(), path);
        (request().answer().await).refused(401, "token-not-provided", "token");
        (request().bearer_auth("wrong").answer().await).refused(401, "invalid-token", "token");
        let as_reader = request().bearer_auth("a-long-read-token").answer().await;
        assert_eq!(as_reader.status == 403, method != Method::GET, "{path}");
        let foreign = (open.request(method, path)).header("origin", "http://example.com");
        (foreign.answer().await).refused(403, "insufficient-permissions", "origins");
    }
}
