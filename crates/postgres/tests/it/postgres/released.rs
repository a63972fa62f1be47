//! Tables that releases wrote still open. `fixtures/README.md` says how they were made.

#[path = "../../../../store/tests/it/released/contents.rs"]
mod contents;

use std::{fs, path::Path};

use crate::support::TestDatabase;

async fn restore(release: &str) -> TestDatabase {
    let fixture = contents::fixture(release).join("postgres");
    let database = TestDatabase::new().await;
    let bucket = database.bucket.address();
    contents::copy_tree(&fixture.join("objects"), Path::new(&bucket));
    let dump = fs::read_to_string(fixture.join("dump.sql")).unwrap();
    database.execute(&dump).await;
    // The bucket has moved, and the server's clock would by now have the producer forgotten.
    let here_and_now = format!(
        "UPDATE bucketlog.writer SET bucket = '{bucket}';
         UPDATE bucketlog.producers SET pushed_at = bucketlog.now_ms()"
    );
    database.execute(&here_and_now).await;
    database
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_released_schema_keeps_its_cursors_closes_and_merges() {
    let database = restore("0.2").await;
    contents::check_and_extend_0_2(&database.node().await).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_released_schema_keeps_its_index() {
    let database = restore("0.3").await;
    contents::check_indexed_0_3(&database.node().await, 3010).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_released_schema_gives_every_record_and_takes_more() {
    let database = restore("0.1").await;
    let node = database.node().await;
    contents::check_unchanged(&node).await;
    contents::write_on_top(&node).await;
    node.close().await.unwrap();
    contents::check_extended(&database.node().await).await;
}
