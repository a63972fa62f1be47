//! The log in a bucket: one of its objects or keys is edited, and the log is then taken over, read,
//! written to and checkpointed.

#![no_main]

use std::{
    ops::ControlFlow,
    sync::{Arc, LazyLock},
};

use bucketlog::{Result, bucket::MemoryBucket};
use bucketlog_fuzz::{copy_with_damage, edit, run};
use bucketlog_seglog::{NewEntry, Seq, TransactionLog};
use bucketlog_slotlog::{Options, SlotLog};

/// Where an object's checksum is. It covers all that follows.
const CHECKSUM: std::ops::Range<usize> = 5..9;

static SAMPLE: LazyLock<MemoryBucket> = LazyLock::new(|| run(sample()).unwrap());

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u16, u8, &[u8])| {
    let (part, which, at, removed, bytes) = input;
    let part = [Part::Key, Part::Bytes, Part::BehindChecksum][usize::from(part % 4).min(2)];
    let sample = &*SAMPLE;
    run(use_damaged(sample, which, part, (at, removed, bytes))).ok();
});

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Key,
    Bytes,
    BehindChecksum,
}

async fn open(bucket: &MemoryBucket) -> Result<SlotLog> {
    SlotLog::open(Arc::new(bucket.clone()), "log", Options::default()).await
}

/// Each value is its entry's number.
async fn write(log: &SlotLog) -> Result<()> {
    let value = log.next_seq().get().to_le_bytes();
    log.submit(&[NewEntry::append(b"key", &value)])?.await?;
    Ok(())
}

/// A checkpoint, markers, and slots of two lanes.
async fn sample() -> Result<MemoryBucket> {
    let bucket = MemoryBucket::new();
    let first = open(&bucket).await?;
    write(&first).await?;
    first.shutdown().await?;
    let second = open(&bucket).await?;
    for lane in [0, 1, 0] {
        write(&second.lane(lane)?).await?;
    }
    Ok(bucket)
}

async fn use_damaged(
    sample: &MemoryBucket,
    which: u8,
    part: Part,
    change: (u16, u8, &[u8]),
) -> Result<()> {
    let damage = |key: &mut Vec<u8>, body: &mut Vec<u8>| {
        edit(if part == Part::Key { key } else { body }, change);
        if part == Part::BehindChecksum && body.len() >= CHECKSUM.end {
            let checksum = crc32fast::hash(&body[CHECKSUM.end..]);
            body[CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
        }
    };
    let bucket = copy_with_damage(sample, which, damage).await?;

    let log = open(&bucket).await?;
    log.scan(Seq::ALL, &mut |entry| {
        let is_as_written = entry.value == entry.seq.get().to_le_bytes();
        assert!(
            is_as_written || part == Part::BehindChecksum,
            "damage was returned as data"
        );
        ControlFlow::Continue(())
    })?;
    write(&log).await?;
    log.shutdown().await?;
    open(&bucket).await?.shutdown().await
}
