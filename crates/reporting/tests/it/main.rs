//! `LocalReporting` against the contract, and across reopening.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;

use bucketlog_reporting::{LocalOptions, LocalReporting, PersistedObject, Reporting, contract};
use bucketlog_seglog::{MemoryLog, NewEntry, TransactionLog};
use bucketlog_types::{
    ErrorKind, FieldSet, Generation, ObjectKey, OffsetRange, StoreName, Timestamp,
};

async fn on(log: &Arc<MemoryLog>) -> LocalReporting {
    LocalReporting::on_log(log.clone(), LocalOptions::default())
        .await
        .unwrap()
}

async fn commit(reporting: &LocalReporting, store: &StoreName, offset: u64) {
    let key = ObjectKey::new(
        store.clone(),
        Generation::FIRST,
        OffsetRange::starting_at(offset.into(), 1),
    );
    let object = PersistedObject::new(key, 10, Timestamp::from_millis(offset));
    reporting
        .after_persist(
            &object,
            &FieldSet::from_parts([format!("f{}", offset % 3)], false),
        )
        .await
        .unwrap();
}

#[tokio::test]
async fn the_local_form_keeps_the_contract() {
    contract::check(async || Arc::new(on(&Arc::default()).await) as _).await;
}

#[tokio::test]
async fn reopening_gives_back_objects_fields_and_downloads() {
    let (dir, store) = (tempfile::tempdir().unwrap(), "a".parse().unwrap());
    let reporting = LocalReporting::open(dir.path()).await.unwrap();
    for offset in 0..5 {
        commit(&reporting, &store, offset).await;
    }
    reporting
        .after_trim(&store, Generation::FIRST, 2.into())
        .await
        .unwrap();
    reporting
        .after_download(&store, Generation::FIRST, 77)
        .await
        .unwrap();
    let before = reporting.get_store(&store).await.unwrap().unwrap();
    assert_eq!((before.objects, before.downloaded_bytes), (3, 77));
    reporting.close().await.unwrap();

    let reopened = LocalReporting::open(dir.path()).await.unwrap();
    assert_eq!(reopened.get_store(&store).await.unwrap(), Some(before));
}

#[tokio::test]
async fn the_log_of_a_store_that_is_trimmed_as_it_grows_stays_small() {
    let (log, store) = (Arc::default(), "a".parse().unwrap());
    let reporting = on(&log).await;
    for offset in 0..5200 {
        commit(&reporting, &store, offset).await;
        reporting
            .after_trim(&store, Generation::FIRST, offset.into())
            .await
            .unwrap();
        reporting.reclaim().await.unwrap();
    }
    assert!(log.fold_left(0, |entries, _| entries + 1).unwrap() < 1000);
    assert_eq!(
        on(&log).await.get_store(&store).await.unwrap(),
        reporting.get_store(&store).await.unwrap()
    );
}

#[tokio::test]
async fn what_a_repeat_cannot_mend_is_not_called_unavailable() {
    for (value, kind, words) in [
        (&[9, 0][..], ErrorKind::Setup, "format version 9"),
        (&[1, 99], ErrorKind::Damaged, "is damaged"),
    ] {
        let log = Arc::new(MemoryLog::new());
        log.write(NewEntry::put(b"writer", value)).unwrap();
        let opened = LocalReporting::on_log(log, LocalOptions::default()).await;
        let error = opened.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }

    let file = tempfile::NamedTempFile::new().unwrap();
    let error = LocalReporting::open(file.path().join("log"))
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
}
