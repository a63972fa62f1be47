use bucketlog::{Records, limits::MAX_CURSORS};
use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::{Answer, Ask, Served, numbered};

const CURSORS: &str = "/v1/stores/events/cursors";

impl Served {
    async fn with_ten_records() -> Self {
        let served = Self::start().await;
        served.push(numbered(0..10)).await;
        served
    }

    async fn cursor(&self, method: Method, name_and_query: &str, body: &str) -> Answer {
        let request = self.request(method, &format!("{CURSORS}/{name_and_query}"));
        request.body(body.to_owned()).answer().await
    }

    async fn put(&self, name_and_query: &str, offset: u64) -> Answer {
        let body = json!({"offset": offset}).to_string();
        self.cursor(Method::PUT, name_and_query, &body).await
    }
}

#[tokio::test]
async fn a_cursor_is_put_listed_and_deleted_in_the_described_form() {
    let served = Served::with_ten_records().await;
    let worker = json!({"name": "worker", "offset": 7, "lag": 3});
    assert_eq!(served.put("worker", 7).await.json(), worker);
    let (one, all) = (
        served.cursor(Method::GET, "worker", "").await,
        served.get(CURSORS).answer().await,
    );
    assert_eq!(all.json(), json!({"cursors": [worker]}));
    assert_eq!(one.json(), worker);
    assert_eq!(
        [&one, &all].map(|reply| reply.header("bucketlog-generation")),
        ["1"; 2]
    );

    let api = served.get("/openapi.json").answer().await.json();
    let described = api["components"]["schemas"]["Cursor"]["properties"].as_object();
    let mut described = Vec::from_iter(described.unwrap().keys());
    described.sort();
    assert_eq!(described, ["lag", "name", "offset"]);

    for existed in [true, false] {
        let deleted = served.cursor(Method::DELETE, "worker", "").await;
        assert_eq!(deleted.json(), json!({"deleted": existed}));
    }
    (served.cursor(Method::GET, "worker", "").await).refused(404, "not_found", "no cursor");
}

#[tokio::test]
async fn a_put_whose_condition_fails_is_told_what_holds() {
    let served = Served::with_ten_records().await;
    served.put("w?expect_offset=0&generation=1", 4).await.ok();
    let error = (served.put("w?expect_offset=0", 9).await).refused(409, "conflict", "not 0");
    assert_eq!(error["offset"], 4);

    served.store.delete("events").await.unwrap();
    served
        .put("w", 0)
        .await
        .refused(404, "not_found", "no store");
    served.push(numbered(0..10)).await;
    let error = (served.put("w?generation=1", 9).await).refused(409, "conflict", "generation");
    assert_eq!(error["generation"], 2);
    assert_eq!(
        served.get(CURSORS).answer().await.json(),
        json!({"cursors": []})
    );
}

#[tokio::test]
async fn a_wrong_put_is_refused_and_moves_nothing() {
    let served = Served::with_ten_records().await;
    let padded = format!("{{\"offset\":1{}}}", " ".repeat(2000));
    for body in [
        "",
        "7",
        "[7]",
        "{}",
        r#"{"offset":-1}"#,
        r#"{"offset":"1"}"#,
        r#"{"offset":1,"expect_offset":5}"#,
        &padded,
    ] {
        (served.cursor(Method::PUT, "w", body).await).refused(400, "invalid_input", "body");
    }
    for name in ["W", "a%2Fb", "a%22b", &"x".repeat(129)] {
        (served.put(name, 1).await).refused(400, "invalid_input", "not a cursor name");
    }
    (served.put("w?expect=1", 1).await).refused(400, "invalid_input", "expect");
    (served.put("w", 11).await).refused(400, "invalid_input", "has 10 records");
    assert_eq!(
        served.get(CURSORS).answer().await.json(),
        json!({"cursors": []})
    );
}

#[tokio::test]
async fn metrics_name_only_so_many_cursors_and_still_cover_all() {
    let served = Served::with_ten_records().await;
    let store = &served.store;
    for name in ["f", "g", "h", "z"] {
        store
            .push(name, Records::parse(numbered(0..20)).unwrap())
            .await
            .unwrap();
    }
    for name in ["events", "f", "g", "h"] {
        let set = async |n: usize| store.set_cursor(name, &n.to_string(), 7).await;
        try_join_all((0..MAX_CURSORS).map(set)).await.unwrap();
    }
    (served.put("one-more", 0).await).refused(413, "too_large", "256 cursors");
    store.set_cursor("z", "unnamed", 1).await.unwrap();
    store.trim("z", 2).await.unwrap();

    let page = served.get("/metrics").answer().await;
    assert_eq!(
        page.ok().matches("\nbucketlog_cursor_lag_records{").count(),
        1000
    );
    for (name, value) in [
        (r#"cursor_lag_records{store="events",cursor="0"}"#, 3.0),
        ("cursors", 1025.0),
        ("cursor_max_lag_records", 19.0),
        ("trimmed_cursors", 1.0),
    ] {
        assert_eq!(served.metric(name).await, value, "{name}");
    }
}

#[tokio::test]
async fn a_get_starts_at_the_cursor_and_never_moves_it() {
    let served = Served::with_ten_records().await;
    assert_eq!(served.read("cursor=w&limit=2").await.ok(), numbered(0..2));
    assert_eq!(
        served.get(CURSORS).answer().await.json(),
        json!({"cursors": []})
    );
    served.put("w", 7).await.ok();
    assert_eq!(served.read("cursor=w").await.ok(), numbered(7..10));
    assert_eq!(
        served.read("cursor=w&where=n!=9").await.ok(),
        numbered(7..9)
    );
    for query in ["offset=1", "last=1", "desc=true", "until=1h"] {
        (served.read(&format!("cursor=w&{query}")).await).refused(400, "invalid_input", "cursor");
    }
    (served.read("cursor=W").await).refused(400, "invalid_input", "not a cursor name");
    (served.read("cursor=w&generation=2").await).refused(409, "conflict", "generation");

    served.store.trim("events", 8).await.unwrap();
    let error = (served.read("cursor=w").await).refused(410, "trimmed", "cursor w");
    assert_eq!(error["first_offset"], 8);
    // An event stream that reconnects has its own place.
    let resumed = served.get("/v1/stores/events/records?cursor=w&follow=false");
    let resumed = resumed
        .header("accept", "text/event-stream")
        .header("last-event-id", "1:8");
    assert!(resumed.answer().await.ok().contains("id: 1:9\n"));
}
