use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Ask, RECORDS, Served, eventually, numbered};

fn keys(object: &Value) -> Vec<&String> {
    let mut keys: Vec<_> = object.as_object().unwrap().keys().collect();
    keys.sort();
    keys
}

#[tokio::test]
async fn stores_are_listed_in_pages() {
    let served = Served::start().await;
    for name in ["b", "a", "d", "c"] {
        served
            .post(&format!("/v1/stores/{name}/records"))
            .answer()
            .await
            .ok();
    }
    for (query, names, next) in [
        ("", "abcd", json!(null)),
        ("limit=2", "ab", json!("b")),
        ("limit=2&after=b", "cd", json!(null)),
    ] {
        let page = served
            .get(&format!("/v1/stores?{query}"))
            .answer()
            .await
            .json();
        let stores = page["stores"].as_array().unwrap().iter();
        let listed: String = stores
            .map(|store| store["name"].as_str().unwrap())
            .collect();
        assert_eq!((&*listed, &page["next"]), (names, &next));
    }
    (served.get("/v1/stores?limit=0").answer().await).refused(400, "invalid_input", "limit");
}

#[tokio::test]
async fn a_flush_of_all_stores_shows_in_the_description_and_the_objects() {
    let served = Served::start().await;
    served.push(numbered(0..10)).await;
    assert_eq!(served.post("/v1/flush").answer().await.json(), json!({}));
    served.push("{\"m\":0}").await;
    let info = served.get("/v1/stores/events").answer().await.json();
    let figures = ["count", "persisted", "buffered", "objects", "fields"].map(|name| &info[name]);
    assert_eq!(json!(figures), json!([11, 10, 1, 1, ["n", "m"]]));
    assert_eq!(
        served
            .get("/v1/stores/events/objects")
            .answer()
            .await
            .json(),
        json!({"objects": ["test/events/00000000000000000001-00000000000000000010"]})
    );
    assert_eq!(
        served.get("/v1/settings").answer().await.json()["bucket"],
        "test"
    );
}

#[tokio::test]
async fn a_delete_tells_whether_the_store_existed_and_frees_its_name() {
    let served = Served::start().await;
    served.push("{}").await;
    let delete = |path| served.request(Method::DELETE, path).answer();
    (delete("/v1/stores/events?before=1").await).refused(400, "invalid_input", "before");
    for existed in [true, false] {
        assert_eq!(
            delete("/v1/stores/events").await.json(),
            json!({"deleted": existed})
        );
    }
    for (method, path) in [
        (Method::GET, ""),
        (Method::GET, "/objects"),
        (Method::GET, "/verify"),
        (Method::POST, "/flush"),
        (Method::POST, "/trim?before=0"),
    ] {
        let request = served.request(method, &format!("/v1/stores/events{path}"));
        request.answer().await.refused(404, "not_found", "events");
    }
    assert_eq!(
        served.push("{}").await,
        json!({"offset": 0, "count": 1, "generation": 2})
    );
}

#[tokio::test]
async fn a_store_is_trimmed_by_offset_or_by_age() {
    let served = Served::start().await;
    served.push(numbered(0..10)).await;
    let trim = |query: &str| {
        served
            .post(&format!("/v1/stores/events/trim?{query}"))
            .answer()
    };
    for query in ["", "before=1&older_than=1s", "older_than=30", "before=11"] {
        trim(query).await.refused(400, "invalid_input", "");
    }
    assert_eq!(trim("before=4").await.json(), json!({"first_offset": 4}));
    assert_eq!(
        trim("older_than=30d").await.json(),
        json!({"first_offset": 4})
    );
    tokio::time::sleep(Duration::from_millis(5)).await;
    eventually("all is old", async || {
        trim("older_than=1ms").await.json()["first_offset"] == 10
    })
    .await;
}

#[tokio::test]
async fn verify_names_a_missing_object_in_the_described_form() {
    let served = Served::start().await;
    served.push(numbered(0..10)).await;
    served.flush().await;
    let lost = served.bucket.lose_object(0).await;
    let api = served.get("/openapi.json").answer().await.json();
    let described = |name: &str| keys(&api["components"]["schemas"][name]["properties"]);
    for path in ["/v1/verify", "/v1/stores/events/verify"] {
        let found = served.get(path).answer().await.json();
        let finding = &found["findings"][0];
        assert_eq!(
            (&finding["fault"], &finding["key"]),
            (&json!("missing"), &json!(lost))
        );
        assert_eq!(keys(&found), described("Verification"));
        assert_eq!(keys(finding), described("Finding"));
    }
    let info = served.get("/v1/stores/events").answer().await.json();
    assert_eq!(keys(&info), described("Store"));
}

#[tokio::test]
async fn an_unknown_route_or_method_is_refused_in_the_usual_form() {
    let served = Served::start().await;
    (served.get("/v1/nothing").answer().await).refused(404, "no_route", "openapi");
    let answer = served.request(Method::PUT, RECORDS).answer().await;
    answer.refused(405, "wrong_method", "Allow");
    assert!(answer.header("allow").contains("POST"));
}

#[tokio::test]
async fn a_flush_refuses_a_parameter_that_it_would_ignore() {
    let served = Served::start().await;
    served.push("{}").await;
    for path in ["/v1/stores/events/flush?wait=0", "/v1/flush?store=events"] {
        (served.post(path).answer().await).refused(400, "invalid_input", "unknown field");
    }
}

#[tokio::test]
async fn a_list_can_leave_out_fields_and_a_delete_can_name_its_generation() {
    let served = Served::start().await;
    let push = served.post("/v1/stores/a/records").body(r#"{"n":1}"#);
    push.answer().await.ok();
    for (query, fields) in [("", json!(["n"])), ("?fields=false", json!([]))] {
        let page = served.get(&format!("/v1/stores{query}")).answer().await;
        assert_eq!(page.json()["stores"][0]["fields"], fields);
    }
    let delete = |generation: u64| {
        let path = format!("/v1/stores/a?generation={generation}");
        served.request(Method::DELETE, &path).answer()
    };
    delete(2).await.refused(409, "conflict", "generation 1");
    assert_eq!(delete(1).await.json(), json!({"deleted": true}));
}
