use bucketlog_server::{Options, Server};
use reqwest::Method;

use crate::support::{Ask, RECORDS, Served};

const APP: &str = "https://app.example";
const ALLOWED: &str = "access-control-allow-origin";

#[tokio::test]
async fn an_allowed_origin_gets_preflights_and_sees_replies_refusals_and_headers() {
    let options = Options::default().write_token("t");
    let served = Served::with(options.allow_origin("HTTPS://App.example:443/")).await;
    let preflight = (served.request(Method::OPTIONS, RECORDS))
        .header("origin", APP)
        .header("access-control-request-method", "POST")
        .header(
            "access-control-request-headers",
            "authorization,producer-id",
        );
    let preflight = preflight.answer().await;
    preflight.ok();
    assert_eq!(preflight.header(ALLOWED), APP);
    assert_eq!(
        preflight.header("access-control-allow-headers"),
        "authorization,producer-id"
    );
    assert_eq!(
        preflight.header("access-control-allow-methods"),
        "GET,POST,PUT,DELETE"
    );

    // Without an origin, the third push in a row would be on a push loop.
    for (token, status) in [("t", 200), ("t", 200), ("t", 200), ("wrong", 401)] {
        let push = served
            .post(RECORDS)
            .bearer_auth(token)
            .header("origin", APP);
        let push = push.body("{}").answer().await;
        assert_eq!((push.status, push.header(ALLOWED)), (status, APP));
    }
    for path in [RECORDS, "/v2/datasets/events/items", "/healthz", "/nowhere"] {
        let read = served
            .get(path)
            .bearer_auth("t")
            .header("origin", APP)
            .answer()
            .await;
        let exposed = Vec::from_iter(read.header("access-control-expose-headers").split(','));
        for name in read.headers.keys().map(|name| name.as_str()) {
            let is_ours = name.starts_with("bucketlog-") || name.starts_with("x-apify-");
            assert!(!is_ours || exposed.contains(&name), "{name}");
        }
        assert!(
            read.headers
                .get_all("vary")
                .iter()
                .any(|names| names.to_str().unwrap().contains("origin"))
        );
        assert!(
            !read
                .headers
                .contains_key("access-control-allow-credentials")
        );
    }
    let other = served
        .get(RECORDS)
        .bearer_auth("t")
        .header("origin", "https://app.example.org");
    assert!(!other.answer().await.headers.contains_key(ALLOWED));
}

#[tokio::test]
async fn without_a_token_only_the_allowed_origins_are_let_in() {
    let served = Served::with(Options::default().allow_origin(APP)).await;
    let push = |origin| {
        (served.post(RECORDS).header("origin", origin)).header("sec-fetch-site", "cross-site")
    };
    push(APP).answer().await.ok();
    push("http://app.example")
        .answer()
        .await
        .refused(403, "forbidden", "--allow-origin");
    push(APP)
        .header("host", "app.example")
        .answer()
        .await
        .refused(403, "forbidden", "Host");

    let served = Served::with(Options::default().read_token("t").allow_origin("*")).await;
    let list = served.get("/v1/stores?token=t").header("origin", APP);
    assert_eq!(list.answer().await.header(ALLOWED), "*");
}

#[tokio::test]
async fn an_origin_that_no_browser_would_send_is_refused() {
    for origin in [
        "app.example",
        "localhost:3000",
        "https://app.example/page",
        "https://*.example",
        "null",
        "",
        "*",
    ] {
        let options = Options::default().allow_origin(origin);
        let error = Server::bind(([127, 0, 0, 1], 0).into(), options)
            .await
            .unwrap_err();
        let words = if origin == "*" {
            "give a token"
        } else {
            "is no origin"
        };
        assert!(error.to_string().contains(words), "{error}");
    }
}
