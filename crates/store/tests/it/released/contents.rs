//! The stores in the fixtures. The tests of `bucketlog-postgres` share this file.

use std::{
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

use bucketlog::{ErrorKind, PushOptions, ReadOptions, RecordStream, Records, SequentialStore};

/// In 0.1's, each live store's name, generation and offsets, and how many of its records were persisted.
const STORES: [(&str, u64, Range<u64>, u64); 5] = [
    ("empty", 1, 0..0, 0),
    ("events", 1, 0..3230, 2400),
    ("reborn", 2, 0..6, 4),
    ("recovered", 2, 0..15, 15),
    ("trimmed", 1, 25..30, 30),
];

pub fn fixture(name: &str) -> PathBuf {
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures");
    Path::new(fixtures).join(name)
}

pub fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_tree(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

/// The records at `offsets`. Their spaces, escapes and digits would not survive being encoded again.
pub fn lines(store: &str, offsets: Range<u64>) -> String {
    let rest = r#""text": "žluť 🦀 \u00e9\n", "numbers":[1.50,1e400,18446744073709551616]"#;
    let line = |n| format!("{{\"store\":\"{store}\",\"n\":{n},{rest}}}\n");
    offsets.map(line).collect()
}

pub fn records(store: &str, offsets: Range<u64>) -> Records {
    Records::parse(lines(store, offsets)).unwrap()
}

pub async fn assert_gives(stream: RecordStream, store: &str, offsets: Range<u64>) {
    let read = String::from_utf8(stream.read_to_end().await.unwrap()).unwrap();
    let expected = lines(store, offsets);
    for (read, expected) in read.split('\n').zip(expected.split('\n')) {
        assert_eq!(read, expected);
    }
    assert_eq!(read.len(), expected.len(), "{store}");
}

pub async fn assert_holds(stores: &SequentialStore, store: &str, offsets: Range<u64>) {
    let stream = stores.get_stream(store, ReadOptions::default()).await;
    assert_gives(stream.unwrap(), store, offsets).await;
}

/// Compares every store and record with what was written.
pub async fn check_unchanged(stores: &SequentialStore) {
    let listed = stores.list(None, 10).await.unwrap();
    assert_eq!(listed.len(), STORES.len());
    assert!(listed[1].downloaded_bytes > 0);
    for (info, (name, generation, offsets, persisted)) in listed.iter().zip(STORES) {
        assert_eq!(
            (info.name.as_str(), info.generation.get(), info.persisted),
            (name, generation, persisted)
        );
        assert_eq!(info.first_offset.get()..info.count, offsets, "{name}");
        if !offsets.is_empty() {
            assert_eq!(info.fields, ["store", "n", "text", "numbers"], "{name}");
        }
        assert_holds(stores, name, offsets).await;
    }
}

/// Repeats the producer's last push, adds ten records to each store, and flushes.
pub async fn write_on_top(stores: &SequentialStore) {
    let last = PushOptions::default().producer("sensor", 1);
    let repeat = stores.push_with("events", records("events", 3220..3230), last);
    let repeat = repeat.await.unwrap();
    assert_eq!((repeat.repeated, repeat.offset.get()), (true, 3220));

    for (name, _, Range { end, .. }, _) in STORES {
        let pushed = stores.push(name, records(name, end..end + 10)).await;
        assert_eq!(pushed.unwrap().offset.get(), end);
    }
    let pushed = stores.push("deleted", records("deleted", 0..10)).await;
    assert_eq!(pushed.unwrap().generation.get(), 2);
    stores.flush_all().await.unwrap();
}

/// Compares every record after [`write_on_top`], when all must be in the bucket.
pub async fn check_extended(stores: &SequentialStore) {
    for (name, _, offsets, _) in STORES {
        assert_eq!(stores.info(name).await.unwrap().buffered, 0);
        assert_holds(stores, name, offsets.start..offsets.end + 10).await;
    }
    assert_holds(stores, "deleted", 0..10).await;
    let findings = stores.verify(None).await.unwrap().findings;
    assert!(findings.is_empty(), "{findings:?}");
}

/// Compares the stores of 0.2's fixtures with what was written, and goes on from there.
pub async fn check_and_extend_0_2(stores: &SequentialStore) {
    assert_holds(stores, "merged", 0..60).await;
    assert_eq!(stores.info("merged").await.unwrap().objects, 2);
    assert_holds(stores, "closed", 0..10).await;
    let refusal = stores.push("closed", records("closed", 10..11)).await;
    assert_eq!(refusal.unwrap_err().kind(), ErrorKind::Closed);
    assert_holds(stores, "worked", 0..30).await;
    assert_eq!(cursors(stores).await, ["flushed 5", "moved 25"]);

    let last = PushOptions::default().producer("sensor", 0);
    let repeat = stores.push_with("worked", records("worked", 20..30), last);
    assert!(repeat.await.unwrap().repeated);
    stores
        .push("worked", records("worked", 30..40))
        .await
        .unwrap();
    stores.set_cursor("worked", "moved", 35).await.unwrap();
    stores.flush_all().await.unwrap();
    stores.merge("worked").await.unwrap();
    assert_holds(stores, "worked", 0..40).await;
    let findings = stores.verify(None).await.unwrap().findings;
    assert!(findings.is_empty(), "{findings:?}");
}

/// Those of the store `worked`.
pub async fn cursors(stores: &SequentialStore) -> Vec<String> {
    let all = stores.cursors("worked").await.unwrap().cursors.into_iter();
    all.map(|cursor| format!("{} {}", cursor.name, cursor.offset))
        .collect()
}

/// Checks the store `indexed` of 0.3's fixtures, whose records have ids that an index can tell apart.
pub async fn check_indexed_0_3(stores: &SequentialStore, count: u64) {
    let id = |n: u64| format!("{:016x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let line = |n| {
        format!(
            "{{\"n\":{n},\"id\":\"{}\",\"text\":\"{}\"}}\n",
            id(n),
            "x".repeat(800)
        )
    };
    let read = async |options| {
        let stream = stores.get_stream("indexed", options).await.unwrap();
        String::from_utf8(stream.read_to_end().await.unwrap()).unwrap()
    };
    assert!(read(ReadOptions::default()).await == String::from_iter((0..count).map(line)));
    for n in [0, 1500, 2999, 3005] {
        for search in [
            format!("id={}", id(n)),
            format!("id~{}", id(n)),
            format!("n={n}"),
        ] {
            assert_eq!(
                read(ReadOptions::default().condition(search)).await,
                line(n)
            );
        }
    }
    let findings = stores.verify(Some("indexed")).await.unwrap().findings;
    assert!(findings.is_empty(), "{findings:?}");
}
