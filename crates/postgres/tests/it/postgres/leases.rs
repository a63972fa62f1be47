//! A lease that its node has no more use for comes back long before it would run out.

use std::{sync::Arc, time::Duration};

use bucketlog::{Options, Parts, SequentialStore};
use bucketlog_buffer::{Buffer, Lock};
use bucketlog_postgres::{ConnectOptions, Postgres};
use bucketlog_types::SystemClock;
use futures_util::{
    FutureExt,
    future::{join, join_all},
};
use tokio::time::{sleep, timeout};

use crate::{
    held_bucket::HeldBucket,
    relay::{Fault, Relay, mentions},
    support::{PATIENCE, TestDatabase, pg_ctl, read, records},
};

const HOUR: Duration = Duration::from_secs(3600);
const LEASES: &str = "SELECT count(*) FROM bucketlog.leases";
const NO_LEASE: &str = "SELECT (count(*) = 0)::int::bigint FROM bucketlog.leases";

fn lock() -> Lock {
    Lock::Flush("a".parse().unwrap())
}

/// A buffer with one connection, whose next request for a lease needs no preparing.
async fn ready_buffer(url: &str) -> Arc<dyn Buffer> {
    let postgres = Postgres::connect_with(url, ConnectOptions::default().connections(1));
    let buffer = postgres.await.unwrap().buffer();
    let lease = buffer.lock(lock(), HOUR).await.unwrap().unwrap();
    buffer.unlock(lease).await.unwrap();
    buffer
}

/// A node that is in the middle of an upload for each of the stores `s0`, `s1` and so on.
async fn uploading(database: &TestDatabase, stores: usize) -> (SequentialStore, Arc<HeldBucket>) {
    let (postgres, bucket) = (
        database.connect().await,
        HeldBucket::around(database.bucket.clone()),
    );
    let clock = Arc::new(SystemClock);
    let parts = Parts::new(
        postgres.buffer(),
        postgres.reporting(),
        bucket.clone(),
        clock,
    );
    let options = Options::default().flush_bytes(1).lease(HOUR);
    let node = SequentialStore::new(parts, options).await.unwrap();
    let push = async |n| node.push(&format!("s{n}"), records("{}")).await.unwrap();
    join_all((0..stores).map(push)).await;
    bucket.wait_for_uploads(stores).await;
    (node, bucket)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn uploads_that_a_restart_of_the_database_broke_off_go_on_after_it() {
    let database = TestDatabase::alone().await;
    let (node, bucket) = uploading(&database, 30).await;

    // Unlike a crash, this keeps the table of leases.
    pg_ctl(&["stop", "--mode=fast"]).await;
    bucket.release();
    // Time for the uploads to fail, and for giving their leases back to fail too.
    sleep(Duration::from_millis(500)).await;
    pg_ctl(&["start"]).await;

    timeout(PATIENCE, node.flush_all()).await.unwrap().unwrap();
    assert_eq!(read(&node, "s29").await, "{}\n");
    database.wait_until_some(NO_LEASE).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_shutdown_that_times_out_gives_back_its_own_leases_and_no_others() {
    let database = TestDatabase::new().await;
    let (node, _bucket) = uploading(&database, 3).await;
    let other = database.connect().await.buffer();
    let _held = other.lock(lock(), HOUR).await.unwrap().unwrap();

    node.shutdown(Duration::from_millis(50)).await.unwrap_err();
    assert_eq!(database.number(LEASES).await, 1);
    assert_eq!(other.lock(lock(), HOUR).await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_whose_answer_is_lost_is_held_after_the_retry() {
    let database = TestDatabase::new().await;
    let relay = Relay::to(&database.url).await;
    let buffer = ready_buffer(&relay.url).await;

    relay.at_next(|bytes| mentions(bytes, "flush/a"), Fault::LoseAnswer);
    let lease = buffer.lock(lock(), HOUR).await.unwrap();
    relay.wait_for_fault().await;
    buffer.unlock(lease.unwrap()).await.unwrap();
    assert_eq!(database.number(LEASES).await, 0);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_that_was_taken_by_a_call_that_failed_is_given_back() {
    let database = TestDatabase::new().await;
    let relay = Relay::to(&database.url).await;
    let buffer = ready_buffer(&relay.url).await;

    relay.at_next(|bytes| mentions(bytes, "flush/a"), Fault::LoseAnswer);
    relay.refuse_connections(true);
    buffer.lock(lock(), HOUR).await.unwrap_err();
    assert_eq!(database.number(LEASES).await, 1);
    relay.refuse_connections(false);
    database.wait_until_some(NO_LEASE).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_that_is_granted_after_its_caller_has_gone_is_given_back() {
    let database = TestDatabase::new().await;
    let buffer = ready_buffer(&database.url).await;
    let blocker = database.client().await;
    let block = "BEGIN; LOCK TABLE bucketlog.leases";
    blocker.batch_execute(block).await.unwrap();
    tokio::select! {
        taken = buffer.lock(lock(), HOUR) => unreachable!("{taken:?}"),
        () = database.wait_until_blocked() => {}
    }
    // The second lock queues behind the statement that takes the lease.
    let unblock = format!("COMMIT; {block}; COMMIT");
    blocker.batch_execute(&unblock).await.unwrap();
    database.wait_until_some(NO_LEASE).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lease_whose_giving_back_is_dropped_midway_is_given_back() {
    let database = TestDatabase::new().await;
    let buffer = ready_buffer(&database.url).await;
    let lease = buffer.lock(lock(), HOUR).await.unwrap().unwrap();
    let blocker = database.client().await;
    let block = "BEGIN; LOCK TABLE bucketlog.writer";
    blocker.batch_execute(block).await.unwrap();

    // The call is dropped while it waits for the one connection.
    let drop_the_call = async {
        database.wait_until_blocked().await;
        assert!(buffer.unlock(lease).now_or_never().is_none());
        blocker.batch_execute("COMMIT").await.unwrap();
    };
    join(buffer.get_writer(), drop_the_call).await.0.unwrap();
    database.wait_until_some(NO_LEASE).await;
}
