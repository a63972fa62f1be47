//! Behind a pooler, where a session may be another application's after each transaction.

use std::time::Duration;

use bucketlog::{Options, PushOptions, ReadOptions, SequentialStore};
use bucketlog_postgres::Postgres;
use bucketlog_types::ErrorKind;
use futures_util::{StreamExt, future::join};
use tokio::time::{sleep, timeout};
use tokio_postgres::SimpleQueryMessage;

use crate::{
    pgbouncer::PgBouncer,
    relay::{Fault, Relay, mentions},
    support::{PATIENCE, TestDatabase, client, read, records},
};

/// Each transaction gets another session than the last.
const ROTATING: &str = "pool_mode = transaction \n server_round_robin = 1";
const ONE_SESSION: &str = "pool_mode = transaction \n default_pool_size = 1";

const SESSION_STATE: &str = "
    SELECT 'session ' || pg_backend_pid()
    UNION ALL SELECT name || ' = ' || setting FROM pg_settings
    UNION ALL SELECT 'prepared ' || statement FROM pg_prepared_statements
    UNION ALL SELECT 'listening to ' || pg_listening_channels()
    UNION ALL SELECT 'lock ' || objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";

async fn node_at(database: &TestDatabase, url: &str) -> SequentialStore {
    let postgres = Postgres::connect(url).await.unwrap();
    let options = Options::default().timer(false);
    database.node_on(&postgres, options).await
}

/// What an application finds in the session that it is given.
async fn session_state(url: &str) -> Vec<String> {
    let messages = client(url).await.simple_query(SESSION_STATE).await;
    Vec::from_iter(
        messages
            .unwrap()
            .iter()
            .filter_map(|message| match message {
                SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
                _ => None,
            }),
    )
}

/// Follows the new store `a` on `reader`, until it has heard of a push on `writer`.
async fn follow_a_push(reader: &SequentialStore, writer: &SequentialStore) {
    writer.push("a", records("")).await.unwrap();
    let follow = reader.get_stream("a", ReadOptions::default().follow(true));
    let mut follower = follow.await.unwrap();
    let push = async {
        sleep(Duration::from_millis(200)).await;
        writer.push("a", records("{}")).await.unwrap()
    };
    let (followed, _) = join(timeout(PATIENCE, follower.next()), push).await;
    assert_eq!(followed.unwrap().unwrap().unwrap().lines(), "{}\n");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn the_contracts_are_kept_in_transaction_mode() {
    let database = TestDatabase::new().await;
    let pooler = PgBouncer::before(&database.url, ROTATING).await;
    let emptied = async || {
        database.empty().await;
        Postgres::connect(&pooler.url).await.unwrap()
    };
    bucketlog_buffer::contract::check(async || emptied().await.buffer()).await;
    bucketlog_reporting::contract::check(async || emptied().await.reporting()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn another_application_finds_nothing_of_ours_in_a_session() {
    let database = TestDatabase::new().await;
    let pooler = PgBouncer::before(&database.url, ONE_SESSION).await;
    let before = session_state(&pooler.url).await;

    let node = node_at(&database, &pooler.url).await;
    follow_a_push(&node, &database.node().await).await;
    node.push("a", records("{}")).await.unwrap();
    let refused = node.push_with("a", records("{}"), PushOptions::default().expect_offset(0));
    assert_eq!(refused.await.unwrap_err().kind(), ErrorKind::Conflict);
    node.flush("a").await.unwrap();
    assert_eq!(read(&node, "a").await, "{}\n{}\n");

    let mut left = session_state(&pooler.url).await;
    left.retain(|line| !before.contains(line));
    assert_eq!(left, [""; 0]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn what_another_application_left_in_a_session_does_not_weaken_a_commit() {
    let database = TestDatabase::new().await;
    let off = format!(
        "ALTER DATABASE {} SET synchronous_commit = off",
        database.name
    );
    database.execute(&off).await;
    let pooler = PgBouncer::before(&database.url, ONE_SESSION).await;
    let node = node_at(&database, &pooler.url).await;
    let note_settings = "ALTER TABLE bucketlog.chunks ADD settings text
        DEFAULT current_setting('synchronous_commit') || ', ' || current_setting('transaction_isolation')";
    database.execute(note_settings).await;
    let careless = "SET synchronous_commit = local; SET search_path = public;
                    CREATE TEMPORARY TABLE chunks (LIKE bucketlog.chunks);
                    SET default_transaction_isolation = 'repeatable read'";
    let other = client(&pooler.url).await;
    other.batch_execute(careless).await.unwrap();

    node.push("a", records("{}")).await.unwrap();
    let safe = "SELECT count(*) FROM bucketlog.chunks WHERE settings = 'on, read committed'";
    assert_eq!(database.number(safe).await, 1);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_commit_whose_answer_the_pooler_loses_is_unknown() {
    let database = TestDatabase::new().await;
    let relay = Relay::to(&database.url).await;
    let pooler = PgBouncer::before(&relay.url, ROTATING).await;
    let node = node_at(&database, &pooler.url).await;

    relay.at_next(|bytes| mentions(bytes, "INTO chunks"), Fault::LoseAnswer);
    let error = node.push("a", records("{}")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown, "{error}");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn the_url_can_say_whose_the_session_is() {
    let database = TestDatabase::new().await;
    database.connect().await;
    let note_prepared = "
        CREATE FUNCTION bucketlog.prepares() RETURNS boolean LANGUAGE sql
            AS 'SELECT EXISTS (SELECT FROM pg_prepared_statements)';
        ALTER TABLE bucketlog.chunks ADD prepares boolean DEFAULT bucketlog.prepares()";
    database.execute(note_prepared).await;
    let pooler = PgBouncer::before(&database.url, "pool_mode = session").await;
    for (store, url, parameter, prepares) in [
        ("a", &database.url, "", true),
        ("b", &database.url, "pool_mode=transaction", false),
        ("c", &pooler.url, "", false),
        ("d", &pooler.url, "pool_mode=session", true),
    ] {
        let node = node_at(&database, &format!("{url}?{parameter}")).await;
        node.push(store, records("{}")).await.unwrap();
        let rows = format!(
            "SELECT count(*) FROM bucketlog.chunks WHERE store = '{store}' AND prepares = {prepares}"
        );
        assert_eq!(database.number(&rows).await, 1, "{store}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn statement_mode_is_refused_by_name() {
    let database = TestDatabase::new().await;
    let pooler = PgBouncer::before(&database.url, "pool_mode = statement").await;
    let error = Postgres::connect(&pooler.url).await.unwrap_err();
    assert!(error.to_string().contains("statement pooling"), "{error}");
    assert!(error.to_string().contains("transaction mode"), "{error}");
}
