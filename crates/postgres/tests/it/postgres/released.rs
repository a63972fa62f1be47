//! Tables that release 0.1 wrote still open. `fixtures/README.md` says how they were made.

#[path = "../../../../store/tests/it/released/contents.rs"]
mod contents;

use std::{fs, path::Path};

use crate::support::TestDatabase;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_released_schema_gives_every_record_and_takes_more() {
    let database = TestDatabase::new().await;
    let bucket = database.bucket.address();
    contents::copy_tree(&contents::fixture("postgres/objects"), Path::new(&bucket));
    let dump = fs::read_to_string(contents::fixture("postgres/dump.sql")).unwrap();
    database.execute(&dump).await;
    // The bucket has moved, and the server's clock would by now have the producer forgotten.
    let here_and_now = format!(
        "UPDATE bucketlog.writer SET bucket = '{bucket}';
         UPDATE bucketlog.producers SET pushed_at = bucketlog.now_ms()"
    );
    database.execute(&here_and_now).await;

    let node = database.node().await;
    contents::check_unchanged(&node).await;
    contents::write_on_top(&node).await;
    node.close().await.unwrap();
    contents::check_extended(&database.node().await).await;
}
