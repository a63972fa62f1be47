//! The same for what release 0.3 added: the index, times, and the copy of the rules and tokens.

use std::fs;

use bucketlog::{BucketReader, Embedded, ReadOptions, Timestamp};

use super::{
    contents::{assert_gives, assert_holds, check_indexed_0_3},
    copy, options,
};

#[tokio::test]
async fn a_released_directory_keeps_its_index_with_or_without_its_reporting() {
    for has_reporting in [true, false] {
        let dir = copy("0.3/dir");
        if !has_reporting {
            fs::remove_dir_all(dir.path().join("reporting")).unwrap();
        }
        let stores = Embedded::new(&dir).open(options()).await.unwrap();
        check_indexed_0_3(&stores, 3020).await;
        assert_holds(&stores, "timed", 0..101).await;
        assert_holds(&stores, "tabled", 0..20).await;
    }
}

#[tokio::test]
async fn a_released_bucket_keeps_its_times_rules_and_tokens() {
    let bucket = copy("0.3/dir/objects");
    let reader = BucketReader::open(bucket.path().to_str().unwrap()).await;
    let reader = reader.unwrap();
    let later = ReadOptions::default().since(Timestamp::from_millis(1_799_069_502_685));
    let stream = reader.get_stream("timed", later).await;
    assert_gives(stream.unwrap(), "timed", 50..101).await;

    let rules = reader.info("indexed").await.unwrap().rules;
    assert_eq!(rules.time.as_deref(), Some("ts"));
    assert_eq!(reader.configuration().await.unwrap().tokens.len(), 1);
}
