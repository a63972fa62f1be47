//! The README's program: push two records, read the last, and leave them all in the bucket.

use bucketlog::{ReadOptions, SequentialStore};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> bucketlog::Result<()> {
    let store = SequentialStore::open("data").await?;
    store
        .push_values("visits", [json!({"page": 1}), json!({"page": 2})])
        .await?;

    let last = store
        .get_stream("visits", ReadOptions::default().last(1))
        .await?;
    let visits: Vec<Value> = last.values().try_collect().await?;
    println!("{}", visits[0]);

    // Moves what is still buffered to the bucket, and closes.
    store.shutdown(std::time::Duration::from_secs(30)).await
}

#[cfg(test)]
#[test]
fn the_readme_has_this_program_and_one_run_leaves_its_records_in_the_bucket() {
    let bare = |text: &str| text.replace(char::is_whitespace, "");
    let readme = std::fs::read_to_string("../../README.md").unwrap();
    let (_, program) = readme.split_once("```rust").unwrap();
    let (program, _) = program.split_once("```").unwrap();
    assert!(bare(include_str!("visits.rs")).contains(&bare(program)));

    let dir = tempfile::tempdir().unwrap();
    std::env::set_current_dir(&dir).unwrap();
    main().unwrap();
    assert_eq!(std::fs::read_dir("data/objects/visits").unwrap().count(), 1);
}
