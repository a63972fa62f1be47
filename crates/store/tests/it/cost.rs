//! What must not cost more as a store grows.

use bucketlog::{ListOptions, OnLoss, Records};

use crate::rig::Rig;

async fn push_and_flush(rig: &Rig, record: &str) {
    let pushed = rig.store.push("a", Records::parse(record).unwrap()).await;
    pushed.unwrap();
    rig.store.flush("a").await.unwrap();
}

#[tokio::test]
async fn the_bucket_alone_gives_all_fields_from_the_objects_since_the_last_checkpoint() {
    let rig = Rig::new().await;
    for n in 0..230 {
        push_and_flush(&rig, &format!(r#"{{"f{}":1}}"#, n / 75)).await;
    }
    rig.gates.gets.lock().clear();
    let info = rig.reader().info("a").await.unwrap();
    assert_eq!(info.fields, ["f0", "f1", "f2", "f3"]);
    assert_eq!(info, rig.store.info("a").await.unwrap());
    assert_eq!(rig.gates.gets.lock().len(), 30);
}

#[tokio::test]
async fn the_fields_that_a_recovery_copies_are_not_taken_for_all() {
    let rig = Rig::new().await;
    push_and_flush(&rig, r#"{"early":1}{"early":2}"#).await;
    rig.store.trim("a", 1).await.unwrap();
    for record in [r#"{"late":1}"#, "{}"] {
        push_and_flush(&rig, record).await;
    }
    rig.recover(OnLoss::Refuse).await.unwrap();
    assert_eq!(
        rig.reader().info("a").await.unwrap().fields,
        ["early", "late"]
    );
}

#[tokio::test]
async fn a_list_can_leave_out_the_fields() {
    let rig = Rig::with_sealed_batch().await;
    let mut expected = rig.store.list(None, 9).await.unwrap();
    assert_eq!(std::mem::take(&mut expected[0].fields), ["n"]);
    let brief = rig.store.list_with(ListOptions::default().fields(false));
    assert_eq!(brief.await.unwrap(), expected);
}
