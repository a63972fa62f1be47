//! Objects and their indexes, keys and `_meta/`: each alone, and in a bucket that is then read and recovered.

#![no_main]

use std::sync::{Arc, LazyLock};

use bucketlog::{
    BucketReader, ObjectKey, OnLoss, ReadOptions, Result, SequentialStore, StoreName,
    bucket::{Bucket, MemoryBucket},
};
use bucketlog_fuzz::{Stored, edit, exercise, options, run};

static SAMPLE: LazyLock<Stored> = LazyLock::new(|| run(Stored::sample()).unwrap());

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u16, u8, &[u8])| {
    let (part, which, at, removed, bytes) = input;
    match part % 4 {
        0 => bucketlog::fuzz::object(bytes),
        1 => check_names(&String::from_utf8_lossy(bytes)),
        part => {
            let sample = &SAMPLE.bucket;
            run(use_damaged(sample, which, part == 2, (at, removed, bytes))).ok();
        }
    }
});

/// Whatever parses has just that one spelling.
fn check_names(text: &str) {
    if let Ok(key) = text.parse::<ObjectKey>() {
        assert_eq!(key.to_string(), text);
    }
    if let Ok(name) = text.parse::<StoreName>() {
        assert_eq!(name.to_string(), text);
    }
}

async fn use_damaged(
    sample: &MemoryBucket,
    which: u8,
    in_key: bool,
    change: (u16, u8, &[u8]),
) -> Result<()> {
    let (bucket, objects) = (MemoryBucket::new(), sample.list_all("").await?);
    for (number, object) in objects.iter().enumerate() {
        let mut body = sample.get(&object.key, None).await?.unwrap().to_vec();
        let mut key = object.key.clone().into_bytes();
        match number == usize::from(which) % objects.len() {
            false => {}
            true if in_key => edit(&mut key, change),
            true if key.starts_with(b"_meta/") => body = edit_meta(&body, change),
            true => edit(&mut body, change),
        }
        let key = String::from_utf8_lossy(&key);
        bucket.put_new(&key, body.into()).await?;
    }

    let reader = BucketReader::new(Arc::new(bucket.clone()));
    if let Ok(stream) = reader.get_stream("a", ReadOptions::default()).await {
        let lines = stream.read_to_end().await.unwrap_or_default();
        let mut records = lines.split_inclusive(|byte| *byte == b'\n');
        let is_as_pushed = |record: &[u8]| record == b"{\"n\":1}\n" || record == b"{\"m\":[2]}\n";
        assert!(records.all(is_as_pushed), "damage was returned as data");
    }
    reader.verify(None).await.ok();
    let parts = Stored::on(&bucket).parts(3).await?;
    exercise(
        &SequentialStore::recover(parts, options(), OnLoss::Accept)
            .await?
            .0,
    )
    .await;
    Ok(())
}

/// Edits the content, and gives it a checksum that fits.
fn edit_meta(line: &[u8], change: (u16, u8, &[u8])) -> Vec<u8> {
    let (_, content) = str::from_utf8(line)
        .unwrap()
        .split_once("\"content\":")
        .unwrap();
    let mut content = content.strip_suffix("}\n").unwrap().as_bytes().to_vec();
    edit(&mut content, change);
    let crc32 = crc32fast::hash(&content);
    let head = format!(r#"{{"format":1,"crc32":{crc32},"content":"#);
    [head.as_bytes(), &content, b"}\n"].concat()
}
