//! What `verify` finds, and what it leaves in peace.

use bucketlog::Fault;

use crate::{
    gates::Step,
    rig::{Rig, key},
};

#[tokio::test]
async fn each_damaged_missing_and_unlisted_object_is_named() {
    let rig = Rig::with_objects([0..10, 10..20, 20..30]).await;
    let [damaged, missing, unlisted] = [0..10, 10..20, 40..50].map(|offsets| key("a", 1, offsets));
    let mut bytes = rig.take_object(&damaged).await.to_vec();
    bytes[20] ^= 1;
    rig.put_object(&damaged, bytes).await;
    let moved = rig.take_object(&missing).await;
    rig.put_object(&unlisted, moved).await;
    rig.put_object("a/notes.txt", "hello").await;

    let own = rig.store.verify(Some("a")).await.unwrap();
    let found: Vec<_> = own
        .findings
        .iter()
        .map(|finding| (finding.fault, finding.key.as_str()))
        .collect();
    let expected = [
        (Fault::Damaged, &*damaged),
        (Fault::Missing, &*missing),
        (Fault::Unlisted, &*unlisted),
        (Fault::Unlisted, "a/notes.txt"),
    ];
    assert_eq!(found, expected);

    let from_the_bucket = rig.reader().verify(None).await.unwrap().findings;
    for (_, key) in expected {
        assert!(
            from_the_bucket.iter().any(|finding| finding.key == key),
            "{key}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn work_that_is_under_way_is_no_finding() {
    let rig = Rig::with_sealed_batch().await;
    rig.push("b", 0..5).await;
    rig.store.flush("b").await.unwrap();
    rig.gates.fail(Step::Commit, "");
    rig.gates.fail(Step::Remove, "");
    rig.store.flush("a").await.unwrap_err();
    rig.store.trim("a", 100).await.unwrap_err();
    rig.store.delete("b").await.unwrap_err();

    let verification = rig.store.verify(None).await.unwrap();
    assert_eq!(
        (
            verification.stores,
            verification.records,
            verification.findings
        ),
        (1, 10, Vec::new())
    );
}

#[tokio::test]
async fn a_store_that_the_bucket_alone_could_not_give_back_is_a_finding() {
    let rig = Rig::with_objects(Some(0..10)).await;
    rig.store.delete("a").await.unwrap();
    rig.push("a", 0..1).await;
    rig.store.flush("a").await.unwrap();
    rig.take_object(&rig.keys("_meta/stores/").await.pop().unwrap())
        .await;
    let findings = rig.store.verify(None).await.unwrap().findings;
    assert!(
        findings
            .iter()
            .map(|finding| (finding.fault, finding.key.as_str()))
            .eq([(Fault::Missing, "_meta/stores/a/")])
    );
}

#[tokio::test]
async fn from_the_bucket_alone_a_stray_folder_is_a_finding_and_a_wrong_address_an_error() {
    Rig::new().await.reader().verify(None).await.unwrap_err();
    let (rig, stray) = (Rig::with_objects(Some(0..10)).await, key("a.bak", 1, 0..10));
    rig.put_object(&stray, "a copy").await;
    let findings = rig.reader().verify(None).await.unwrap().findings;
    assert!(findings.iter().map(|finding| &finding.key).eq([&stray]));
    assert_eq!(rig.reader().list().await.unwrap().len(), 1);
}
