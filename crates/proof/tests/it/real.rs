use bucketlog_proof::real;

const PROGRAM: &str = env!("CARGO_BIN_EXE_bucketlog-proof");

#[test]
fn a_process_that_is_killed_under_load_loses_nothing() {
    let bucket = tempfile::tempdir().unwrap();
    let tally = real::kill(PROGRAM.as_ref(), bucket.path().to_str().unwrap(), 6).unwrap();
    assert!(tally.get("records checked") > 0, "{tally}");
}

#[test]
#[ignore = "needs MinIO: run `cargo xtask minio`"]
fn a_process_that_is_killed_while_it_uploads_to_minio_loses_nothing() {
    let bucket = std::env::var("BUCKETLOG_TEST_S3").unwrap();
    let tally = real::kill(PROGRAM.as_ref(), &bucket, 20).unwrap();
    assert!(tally.get("objects verified") > 0, "{tally}");
}
