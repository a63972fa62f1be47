//! Finding the server: Unix sockets, addresses, and several hosts.

use bucketlog_postgres::Postgres;
use futures_util::{FutureExt, future::join_all};
use tokio::net::TcpListener;

use crate::support::{TestDatabase, host_and_port, variable};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_unix_socket_works_whatever_the_sslmode() {
    let database = TestDatabase::new().await;
    let (url, folder) = (&database.url, variable("BUCKETLOG_TEST_POSTGRES_DIR"));
    let (_, port) = host_and_port(url).split_once(':').unwrap();
    let as_host = url.replace("127.0.0.1", &folder.replace('/', "%2F"));
    let hostless = url.replace(host_and_port(url), "");
    let mut nodes = Vec::new();
    for url in [
        format!("{hostless}?host={folder}&port={port}"),
        format!("{as_host}?sslmode=verify-full&sslrootcert=/missing"),
        as_host,
    ] {
        nodes.push(Postgres::connect(&url).await.unwrap());
    }
    let local = "SELECT count(*) FROM pg_stat_activity
                 WHERE datname = current_database() AND client_port = -1";
    assert_eq!(database.number(local).await, 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_address_with_no_name_is_checked_against_the_certificate() {
    let database = TestDatabase::new().await;
    let (url, root) = (&database.url, variable("BUCKETLOG_TEST_POSTGRES_CA"));
    let (address, port) = host_and_port(url).split_once(':').unwrap();
    let url = format!(
        "{}?hostaddr={address}&port={port}&sslmode=verify-full&sslrootcert={root}",
        url.replace(host_and_port(url), "")
    );
    let buffer = Postgres::connect(&url).await.unwrap().buffer();
    assert_eq!(buffer.get_writer().await.unwrap().claim, None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_host_that_accepts_and_hangs_is_passed_over_and_not_tried_first_again() {
    let database = TestDatabase::new().await;
    let hung = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let hosts = format!("@{},", hung.local_addr().unwrap());
    let url = database.url.replace('@', &hosts);
    let postgres = Postgres::connect(&format!("{url}?connect_timeout=3")).await;
    let buffer = postgres.unwrap().buffer();
    hung.accept().await.unwrap();

    // Calls at the same time need new connections.
    let calls = join_all((0..2).map(|_| buffer.now())).await;
    assert!(calls.iter().all(Result::is_ok));
    assert!(hung.accept().now_or_never().is_none());
}
