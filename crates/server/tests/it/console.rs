//! The console's page. `cargo xtask console` runs it in a browser.

use axum::Router;
use bucketlog::SequentialStore;
use bucketlog_server::{Api, Options};
use tokio::net::TcpListener;

use crate::support::{Ask, Served, client};

#[tokio::test]
async fn the_page_needs_no_token_and_runs_only_its_own_script() {
    let served = Served::with(Options::default().write_token("secret")).await;
    let mut nonces = Vec::new();
    for _ in 0..2 {
        let page = served.get("/").answer().await;
        let policy = page.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        let nonce = &policy.split_once("'nonce-").unwrap().1[..32];
        assert_eq!(page.ok().matches(nonce).count(), 2);
        nonces.push(nonce.to_owned());
    }
    assert_ne!(nonces[0], nonces[1]);
}

#[tokio::test]
async fn a_datasets_console_url_finds_the_page_under_a_prefix() {
    let dir = tempfile::tempdir().unwrap();
    let store = SequentialStore::open(dir.path()).await.unwrap();
    let api = Api::new(store, Options::default()).unwrap();
    let application: Router = Router::new().nest("/teams/{team}/log", api.router());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let home = format!("http://{}/teams/a%20b/log", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, application).into_future());

    let create = client().post(format!("{home}/v2/datasets?name=events"));
    let url = format!("{home}#events");
    assert!(create.answer().await.text.contains(&format!("\"{url}\"")));
    let page = client().get(url).answer().await;
    assert!(page.ok().contains("<title>bucketlog"));
}
