//! Passwords, settings and migrations.

use std::{collections::HashSet, time::Duration};

use bucketlog_postgres::{ConnectOptions, Postgres};
use bucketlog_types::ErrorKind;
use futures_util::future::join_all;
use tokio::net::TcpListener;

use crate::support::{TestDatabase, records};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_failed_connection_names_its_cause_and_not_the_password() {
    let database = TestDatabase::new().await;
    assert!(database.url.contains("secret"));
    assert!(!format!("{:?}", database.connect().await).contains("secret"));

    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let silent = format!("postgres://u:secret@{}/d", silent.local_addr().unwrap());
    let impatient = ConnectOptions::default().timeout(Duration::from_millis(100));
    let patient = ConnectOptions::default;
    let wrong_password = database.url.replace("secret", "secret2");
    for (url, options, kind, cause) in [
        (
            wrong_password,
            patient(),
            ErrorKind::Setup,
            "password authentication failed",
        ),
        (
            format!("{}_not", database.url),
            patient(),
            ErrorKind::Setup,
            "does not exist",
        ),
        (silent, impatient, ErrorKind::Unavailable, "did not answer"),
    ] {
        let error = Postgres::connect_with(&url, options).await.unwrap_err();
        let message = error.to_string();
        assert_eq!(error.kind(), kind, "{message}");
        assert!(
            message.contains(cause) && !message.contains("secret"),
            "{message}"
        );
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn records_never_commit_with_synchronous_commit_off() {
    let database = TestDatabase::new().await;
    database.connect().await;
    database
        .execute(
            "ALTER TABLE bucketlog.chunks ADD setting text DEFAULT current_setting('synchronous_commit')",
        )
        .await;
    for (set, used) in [("off", "on"), ("remote_apply", "remote_apply")] {
        let name = &database.name;
        let alter = format!("ALTER DATABASE {name} SET synchronous_commit = {set}");
        database.execute(&alter).await;
        database
            .node()
            .await
            .push(set, records("{}"))
            .await
            .unwrap();
        let rows = format!(
            "SELECT count(*) FROM bucketlog.chunks WHERE store = '{set}' AND setting = '{used}'"
        );
        assert_eq!(database.number(&rows).await, 1, "{set}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn nodes_that_start_together_create_one_schema() {
    let database = TestDatabase::new().await;
    let start = async |_| {
        database
            .connect()
            .await
            .buffer()
            .get_writer()
            .await
            .unwrap()
            .id
    };
    let writers = join_all((0..8).map(start)).await;
    assert_eq!(HashSet::<_>::from_iter(writers).len(), 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_reader_creates_nothing_and_a_later_schema_is_refused() {
    let database = TestDatabase::new().await;
    let to_read = || Postgres::connect_with(&database.url, ConnectOptions::default().create(false));
    assert_eq!(to_read().await.unwrap_err().kind(), ErrorKind::NotFound);
    let schemas = "SELECT count(*) FROM pg_namespace WHERE nspname = 'bucketlog'";
    assert_eq!(database.number(schemas).await, 0);

    database.connect().await;
    to_read().await.unwrap();
    database
        .execute("INSERT INTO bucketlog.migrations VALUES (99)")
        .await;
    let error = to_read().await.unwrap_err();
    assert!(error.to_string().contains("version 99"), "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn owning_the_schema_is_the_only_right_that_is_needed() {
    let database = TestDatabase::new().await;
    let (user, place) = (&database.name, database.url.split_once('@').unwrap().1);
    database
        .execute(&format!(
            "SET password_encryption = 'scram-sha-256'; CREATE USER {user} PASSWORD 'p@ss/word'"
        ))
        .await;
    let url = format!("postgres://{user}:p%40ss%2Fword@{place}");
    assert_eq!(
        Postgres::connect(&url).await.unwrap_err().kind(),
        ErrorKind::Setup
    );

    database
        .execute(&format!("CREATE SCHEMA bucketlog AUTHORIZATION {user}"))
        .await;
    let postgres = Postgres::connect(&url).await.unwrap();
    let node = database
        .node_on(&postgres, bucketlog::Options::default())
        .await;
    node.push("a", records("{}")).await.unwrap();
    node.flush("a").await.unwrap();
}
