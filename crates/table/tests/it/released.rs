//! A table that release 0.2 wrote is carried on. `fixtures/README.md` says how it was made.

use bucketlog::bucket;
use serde_json::json;

use crate::rig::Rig;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/0.2/table");

#[tokio::test]
async fn a_released_table_goes_on_after_its_last_record_with_its_columns() {
    let (rig, files) = (Rig::new().await, bucket::open(FIXTURE).await.unwrap());
    for object in files.list_all("").await.unwrap() {
        let bytes = files.get(&object.key, None).await.unwrap().unwrap();
        rig.lake.put_new(&object.key, bytes).await.unwrap();
    }
    rig.persist_numbers(0..20).await;
    rig.persist(r#"{"n":20,"flag":"no boolean","ratio":2}"#)
        .await;

    assert_eq!(rig.update().await.records, 1);
    assert_eq!(rig.numbers().await, Vec::from_iter(0..21));
    let last = rig.rows().await.pop().unwrap();
    assert_eq!(last["_rest"], r#"{"flag":"no boolean"}"#);
    assert_eq!(last["ratio"], json!(2.0));
}
