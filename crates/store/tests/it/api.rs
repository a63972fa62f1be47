//! What a Rust program relies on.

use std::time::Duration;

use bucketlog::{
    BucketReader, Embedded, OnLoss, Options, PushOptions, ReadOptions, Records, SequentialStore,
};

#[tokio::test]
async fn every_call_can_run_in_a_spawned_task() {
    let dir = tempfile::tempdir().unwrap();
    let (first, second) = (dir.path().join("first"), dir.path().join("second"));
    let bucket = first.join("objects").to_str().unwrap().to_owned();
    let task = tokio::spawn(async move {
        let store = SequentialStore::open(&first).await?;
        store.push("a", Records::parse("{}")?).await?;
        store.push_values("b", [serde_json::json!({})]).await?;
        store.flush("a").await?;
        store.persist("a").await?;
        store.tick().await?;
        store.trim("a", 0).await?;
        store.trim_older_than("a", Duration::MAX).await?;
        store.delete("b").await?;
        store.delete_in_background("b").await?;
        store.status().await?;
        store.object_addresses("a").await?;
        store.object_addresses_between("a", None, None).await?;
        store
            .get_stream("a", ReadOptions::default())
            .await?
            .read_to_end()
            .await?;
        assert_eq!(store.list(None, 9).await?, [store.info("a").await?]);
        assert_eq!(store.verify(None).await?.findings, []);
        store.shutdown(Duration::from_secs(600)).await?;

        let reader = BucketReader::open(&bucket).await?;
        assert_eq!(
            reader.list().await?.len() as u64,
            reader.info("a").await?.count
        );
        assert_eq!(reader.verify(None).await?.findings, []);
        Embedded::new(second)
            .bucket(bucket)
            .recover(Options::default(), OnLoss::Refuse)
            .await?
            .0
            .close()
            .await?;
        reader
            .get_stream("a", ReadOptions::default())
            .await?
            .read_to_end()
            .await
    });
    assert_eq!(task.await.unwrap().unwrap(), b"{}\n");
}

#[tokio::test]
async fn compressing_stores_nothing_and_its_push_is_like_any_other() {
    let dir = tempfile::tempdir().unwrap();
    let store = SequentialStore::open(&dir).await.unwrap();
    let texts = ["{\"a\":1}\n".repeat(20_000), "{\"b\":2}\n".to_owned()];
    for (seq, text) in (0..).zip(&texts) {
        let records = Records::parse(text).unwrap();
        let before = store.list(None, 9).await.unwrap();
        let compressed = store.compress("a", records.clone()).await.unwrap();
        assert_eq!(store.list(None, 9).await.unwrap(), before);

        let options = || PushOptions::default().producer("p", seq);
        let first = store
            .push_compressed("a", compressed, options())
            .await
            .unwrap();
        let again = store.push_with("a", records, options()).await.unwrap();
        assert_eq!((first.repeated, again.repeated), (false, true));
    }
    store.flush("a").await.unwrap();
    let read = store.get_stream("a", ReadOptions::default()).await.unwrap();
    assert!(read.read_to_end().await.unwrap() == texts.concat().as_bytes());
}

/// cargo-semver-checks cannot see these, since they are defined in another crate.
#[test]
fn the_reports_of_release_0_1_keep_their_paths_fields_and_json() {
    use bucketlog::{
        Fault, Finding, Generation, Offset, StoreInfo, Timestamp, Verification, buffer::Inherited,
    };

    let info = r#"{"name":"a","generation":1,"count":2,"first_offset":3,"persisted":4,"buffered":5,
        "objects":6,"stored_bytes":7,"downloaded_bytes":8,"fields":["n"],"fields_cut":true,
        "created_at":9,"pushed_at":10}"#;
    let info: StoreInfo = serde_json::from_str(info).unwrap();
    let counts = [
        info.count,
        info.persisted,
        info.buffered,
        info.objects,
        info.stored_bytes,
        info.downloaded_bytes,
    ];
    assert_eq!(counts, [2_u64, 4, 5, 6, 7, 8]);
    assert_eq!(
        (info.name.as_str(), info.generation, info.first_offset),
        ("a", Generation::FIRST, Offset::new(3))
    );
    assert_eq!((info.fields, info.fields_cut), (vec!["n".to_owned()], true));
    assert_eq!(
        [info.created_at, info.pushed_at],
        [9, 10].map(Timestamp::from_millis)
    );

    let found = r#"{"stores":1,"objects":2,"records":3,"findings":[{"fault":"missing","key":"k","message":"m"}]}"#;
    let found: Verification = serde_json::from_str(found).unwrap();
    assert_eq!([found.stores, found.objects, found.records], [1_u64, 2, 3]);
    let Finding {
        fault,
        key,
        message,
        ..
    } = &found.findings[0];
    assert_eq!(
        (*fault, key.as_str(), message.as_str()),
        (Fault::Missing, "k", "m")
    );
    let faults: [Fault; 3] = serde_json::from_str(r#"["damaged","unlisted","later"]"#).unwrap();
    assert_eq!(faults, [Fault::Damaged, Fault::Unlisted, Fault::Other]);

    let Inherited {
        generation,
        cut_off,
        ..
    } = Inherited::new(Generation::FIRST, Offset::new(3));
    assert_eq!((generation, cut_off), (Generation::FIRST, Offset::new(3)));
}
