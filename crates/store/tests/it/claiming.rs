//! Whose the bucket is, and whether its server can keep it so.

use std::sync::{Arc, atomic::Ordering};

use bucketlog::{Embedded, ErrorKind, OnLoss, Options, Records, SequentialStore};
use bucketlog_seglog::{Entry, TransactionLog};

use crate::{
    gates::Step,
    rig::{Machine, Rig, SECOND, lines},
};

/// A new machine on the same bucket, behind the same gates.
async fn newcomer(rig: &Rig) -> Rig {
    let machine = Machine {
        gates: rig.gates.clone(),
        ..Machine::new(rig.options.clone(), rig.bucket.clone())
    };
    machine.open().await.unwrap()
}

/// A machine with a copy of the buffer as it is now, and so with the same writer's id.
async fn backup_of(rig: &Rig) -> Rig {
    let machine = Machine {
        buffer_log: Arc::default(),
        reporting_log: Arc::default(),
        ..rig.machine.clone()
    };
    let copy = |entry: Entry<'_>| machine.buffer_log.write(entry.into()).map(drop);
    rig.buffer_log.try_for_each(copy).unwrap();
    machine.open().await.unwrap()
}

async fn refusal_of_push(rig: &Rig) -> String {
    let refusal = rig.store.push("a", Records::default()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Setup);
    refusal.to_string()
}

#[tokio::test]
async fn a_server_that_overwrites_is_refused_by_the_header_and_left_empty() {
    let rig = Rig::new().await;
    rig.gates.overwrites.store(true, Ordering::Relaxed);
    for _ in 0..2 {
        assert!(refusal_of_push(&rig).await.contains("If-None-Match"));
    }
    assert_eq!(rig.keys("").await, [""; 0]);
    assert_eq!(rig.store.list(None, 9).await.unwrap(), []);
}

#[tokio::test]
async fn on_such_a_server_a_writer_goes_on_and_a_newcomer_never_puts_over_its_claim() {
    let rig = Rig::with_objects(Some(0..5)).await.crash().await;
    rig.gates.overwrites.store(true, Ordering::Relaxed);
    assert!(
        refusal_of_push(&newcomer(&rig).await)
            .await
            .contains("another writer")
    );
    rig.push("a", 5..9).await;
    rig.store.flush("a").await.unwrap();
    assert_eq!(rig.read("a").await, lines(0..9));

    // Its records are there, so a lost machine can be recovered from it too.
    let (heir, _) = rig.recover(OnLoss::Refuse).await.unwrap();
    assert_eq!(heir.read("a").await, lines(0..9));
}

#[tokio::test]
async fn on_such_a_server_a_backup_from_before_the_first_push_leaves_the_claim_there() {
    let rig = Rig::new().await;
    let backup = backup_of(&rig).await;
    rig.push("a", 0..5).await;
    rig.store.flush("a").await.unwrap();
    rig.gates.overwrites.store(true, Ordering::Relaxed);
    assert!(refusal_of_push(&backup).await.contains("If-None-Match"));

    let (heir, _) = rig.recover(OnLoss::Refuse).await.unwrap();
    assert_eq!(heir.read("a").await, lines(0..5));
}

#[tokio::test(start_paused = true)]
async fn a_check_that_is_given_up_leaves_no_failure_behind() {
    let rig = Rig::new().await;
    rig.gates.fail(Step::List, "");
    let check = tokio::time::timeout(5 * SECOND, rig.store.check_bucket());
    check.await.unwrap_err();

    rig.gates.mend();
    rig.push("a", 0..5).await;
    rig.store.flush("a").await.unwrap();
    assert_eq!(rig.store.status().await.unwrap().failure, None);
}

#[tokio::test(start_paused = true)]
async fn a_check_waits_out_an_outage_and_then_finds_another_writer() {
    let rig = Rig::with_objects(Some(0..5)).await;
    let new = newcomer(&rig).await;
    rig.gates.fail(Step::List, "");
    let store = new.store.clone();
    let check = tokio::spawn(async move { store.check_bucket().await });
    tokio::time::sleep(5 * SECOND).await;
    assert!(!check.is_finished() && new.store.status().await.unwrap().failure.is_some());

    rig.gates.mend();
    let refusal = check.await.unwrap().unwrap_err();
    assert!(refusal.to_string().contains("another writer"), "{refusal}");
    rig.store.check_bucket().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_check_finds_a_takeover_before_any_push() {
    let rig = Rig::with_objects(Some(0..5)).await;
    rig.recover(OnLoss::Refuse).await.unwrap();
    rig.store.check_bucket().await.unwrap();
    let failure = rig.store.status().await.unwrap().failure.unwrap();
    assert!(failure.to_string().contains("taken over"), "{failure}");
}

#[tokio::test]
async fn a_url_in_place_of_the_directory_is_refused_with_the_flag_that_it_belongs_to() {
    for (url, flag) in [
        ("s3://logs/x", "--bucket"),
        ("S3:/logs", "--bucket"),
        ("http://localhost:7430", "--url"),
        ("postgres://me:secret@localhost/db", "--postgres"),
    ] {
        let existing = Embedded::new(url).open_existing(Options::default()).await;
        for refusal in [SequentialStore::open(url).await.err(), existing.err()] {
            let message = refusal.unwrap().to_string();
            assert!(
                message.contains(flag) && !message.contains("secret"),
                "{message}"
            );
        }
    }
    // Such a folder is still reached by a path that cannot be taken for a URL.
    let dir = tempfile::tempdir().unwrap();
    let store = SequentialStore::open(dir.path().join("s3://logs/x")).await;
    store.unwrap().close().await.unwrap();
}
