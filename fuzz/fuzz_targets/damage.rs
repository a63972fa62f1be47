//! A log with a damaged file is opened, read and repaired. A bucket with a damaged object, key or
//! `_meta/` object is read and recovered.

#![no_main]

use std::{
    ops::ControlFlow,
    path::Path,
    sync::{Arc, LazyLock},
};

use bucketlog::{BucketReader, OnLoss, ReadOptions, Result, SequentialStore, bucket::MemoryBucket};
use bucketlog_fuzz::{Stored, copy_with_damage, edit, exercise, options, run};
use bucketlog_seglog::{
    Access, Compaction, FaultyFileSystem, NewEntry, Options, SegmentedLog, Seq, TransactionLog,
};

static SAMPLE: LazyLock<Stored> = LazyLock::new(|| run(Stored::sample()).unwrap());

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u16, u8, &[u8])| {
    let (part, which, at, removed, bytes) = input;
    let (sample, change) = (&SAMPLE.bucket, (at, removed, bytes));
    match part % 3 {
        0 => open_damaged(which, change),
        part => drop(run(use_damaged(sample, which, part == 1, change))),
    }
});

const DIR: &str = "/log";

fn open_damaged(file: u8, change: (u16, u8, &[u8])) {
    let disk = FaultyFileSystem::new(0);
    let options = || {
        let options = Options::default().file_system(disk.mount());
        options
            .background_threads(false)
            .segment_bytes(200)
            .clock(|| 0)
    };
    let log = SegmentedLog::open_with(DIR, options()).unwrap();
    for number in 1..=6 {
        log.write(NewEntry::put(&[number % 4], &[number; 40]))
            .unwrap();
    }
    disk.kill_process();

    let mount = disk.mount();
    let names = mount.list(DIR.as_ref()).unwrap();
    let path = Path::new(DIR).join(&names[usize::from(file) % names.len()]);
    let file = mount.open(&path, Access::Write).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    edit(&mut bytes, change);
    file.set_size(0).unwrap();
    file.write_at(&bytes, 0).unwrap();

    if let Ok(log) = SegmentedLog::open_with(DIR, options()) {
        let scanned = log.scan(Seq::new(1)..=Seq::MAX, &mut |entry| {
            let is_as_written = entry.value == [entry.seq.get() as u8; 40];
            assert!(is_as_written, "damage was returned as data");
            ControlFlow::Continue(())
        });
        scanned.and_then(|()| log.compact(&Compaction::full())).ok();
    }
    disk.kill_process();
    SegmentedLog::repair(DIR, options()).ok();
}

async fn use_damaged(
    sample: &MemoryBucket,
    which: u8,
    in_key: bool,
    change: (u16, u8, &[u8]),
) -> Result<()> {
    let damage = |key: &mut Vec<u8>, body: &mut Vec<u8>| {
        if in_key {
            edit(key, change);
        } else if key.starts_with(b"_meta/") {
            *body = edit_meta(body, change);
        } else {
            edit(body, change);
        }
    };
    let bucket = copy_with_damage(sample, which, damage).await?;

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
    let (format, rest) = str::from_utf8(line).unwrap().split_once(',').unwrap();
    let (_, content) = rest.split_once("\"content\":").unwrap();
    let mut content = content.strip_suffix("}\n").unwrap().as_bytes().to_vec();
    edit(&mut content, change);
    let crc32 = crc32fast::hash(&content);
    let head = format!(r#"{format},"crc32":{crc32},"content":"#);
    [head.as_bytes(), &content, b"}\n"].concat()
}
