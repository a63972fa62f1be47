//! The same for what release 0.2 added: cursors, closes, merges and the buffer in the bucket.

use std::{fs, sync::Arc};

use bucketlog::{
    Diskless, ManualClock, OnLoss,
    bucket::{self, Bucket, MemoryBucket},
};

use super::{
    FIRST_PUSH,
    contents::{assert_holds, check_and_extend_0_2, cursors},
    copy, embedded, open, options,
};

#[tokio::test]
async fn a_released_directory_keeps_its_cursors_closes_and_merges() {
    check_and_extend_0_2(&open(&copy("0.2/dir")).await).await;
}

#[tokio::test]
async fn a_released_directory_rebuilds_a_merged_catalog() {
    let dir = copy("0.2/dir");
    fs::remove_dir_all(dir.path().join("reporting")).unwrap();
    check_and_extend_0_2(&open(&dir).await).await;
}

#[tokio::test]
async fn a_released_bucket_is_recovered_with_its_cursors_and_closes() {
    let (bucket, dir) = (copy("0.2/dir/objects"), tempfile::tempdir().unwrap());
    let embedded = embedded(&dir).bucket(bucket.path().to_str().unwrap());
    let (stores, _) = embedded.recover(options(), OnLoss::Refuse).await.unwrap();
    assert_holds(&stores, "merged", 0..60).await;
    assert_holds(&stores, "worked", 0..20).await;
    assert_eq!(cursors(&stores).await, ["flushed 5"]);
    assert!(stores.info("closed").await.unwrap().closed);
}

#[tokio::test]
async fn a_released_buffer_in_a_bucket_is_taken_over_and_its_merge_is_finished() {
    // It was written in memory, and its claim has that address.
    let (copy, memory) = (copy("0.2/diskless"), Arc::new(MemoryBucket::new()));
    let files = bucket::open(copy.path().to_str().unwrap()).await.unwrap();
    for object in files.list_all("").await.unwrap() {
        let bytes = files.get(&object.key, None).await.unwrap().unwrap();
        memory.put_new(&object.key, bytes).await.unwrap();
    }
    let diskless = Diskless::new(memory.clone()).clock(Arc::new(ManualClock::new(FIRST_PUSH)));
    let stores = diskless.open(options()).await.unwrap();

    assert_holds(&stores, "halfway", 0..30).await;
    assert_eq!(memory.list_all("halfway/").await.unwrap().len(), 4);
    stores.merge("halfway").await.unwrap();
    assert_eq!(memory.list_all("halfway/").await.unwrap().len(), 1);
    assert_holds(&stores, "halfway", 0..30).await;
    assert!(stores.info("refused").await.is_err());
    check_and_extend_0_2(&stores).await;
}
