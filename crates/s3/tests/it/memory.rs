use bucketlog_s3::{Bucket, MemoryBucket, contract};

#[tokio::test]
async fn keeps_the_contract() {
    contract::check(&MemoryBucket::new()).await.unwrap();
}

#[tokio::test]
async fn clones_share_their_contents() {
    let bucket = MemoryBucket::new();
    bucket.clone().put_new("a/1", "x".into()).await.unwrap();
    assert_eq!(bucket.get("a/1", None).await.unwrap().unwrap(), "x");
}
