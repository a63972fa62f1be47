use axum::{Router, routing::get};
use bucketlog::SequentialStore;
use bucketlog_server::{Api, Options};
use tokio::{net::TcpListener, sync::oneshot};

use crate::support::{Ask, RECORDS, client, numbered, until_broken};

#[tokio::test]
async fn the_router_works_under_a_prefix_in_another_application() {
    let dir = tempfile::tempdir().unwrap();
    let store = SequentialStore::open(dir.path()).await.unwrap();
    let api = Api::new(store.clone(), Options::default().write_token("secret")).unwrap();
    let application = Router::new()
        .route("/hello", get(async || "hello"))
        .nest("/teams/{team}/log", api.router())
        .fallback(async || "its own fallback")
        .with_state("its own state");
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let root = format!("http://{}", listener.local_addr().unwrap());
    let (stop, stopped) = oneshot::channel();
    let serving = axum::serve(listener, application).with_graceful_shutdown(async move {
        stopped.await.unwrap();
        api.end_followers();
    });
    let serving = tokio::spawn(serving.into_future());

    let (client, records) = (client(), format!("{root}/teams/a/log{RECORDS}"));
    (client.post(&records).answer().await).refused(401, "unauthorized", "");
    let push = client
        .post(&records)
        .bearer_auth("secret")
        .body(numbered(0..2));
    assert_eq!(push.answer().await.json()["count"], 2);
    assert_eq!(store.info("events").await.unwrap().count, 2);
    for (path, text) in [("/hello", "hello"), (RECORDS, "its own fallback")] {
        assert_eq!(
            client.get(format!("{root}{path}")).answer().await.ok(),
            text
        );
    }

    let follow = client.get(format!("{records}?follow=true&token=secret"));
    let follower = follow.send().await.unwrap();
    stop.send(()).unwrap();
    assert_eq!(until_broken(follower).await, numbered(0..2));
    serving.await.unwrap().unwrap();
    store.close().await.unwrap();
}
