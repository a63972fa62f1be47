//! A log that release 0.1 wrote still opens. `fixtures/README.md` says how it was made.

use std::fs;

use bucketlog_seglog::{Compaction, NewEntry, Op, OwnedEntry, SegmentedLog, Seq, TransactionLog};
use tempfile::TempDir;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/0.1/log");

/// The `n`th of the 230 entries that were written.
fn written(n: u8) -> OwnedEntry {
    let (key, value) = (vec![b'k', n % 37, 0xff], vec![n; n.into()]);
    let new = match n % 10 {
        0 => NewEntry::delete(&key),
        1..=4 => NewEntry::put(&key, &value),
        _ => NewEntry::append(&key, &value),
    };
    let timestamp = 1_700_000_000_000 + u64::from(n ^ 5) * 1000;
    new.resolve(Seq::new(2 * u64::from(n)), timestamp).into()
}

/// What is left after the first 100 were compacted, and the first 30 dropped.
fn kept() -> Vec<OwnedEntry> {
    let supersedes = |later: u8, n: u8| later % 37 == n % 37 && written(later).op != Op::Append;
    let is_kept = |&n: &u8| !(n + 1..=100).any(|later| supersedes(later, n));
    (31..=230).filter(is_kept).map(written).collect()
}

pub fn copy() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for file in fs::read_dir(FIXTURE).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), dir.path().join(file.file_name())).unwrap();
    }
    dir
}

fn entries(log: &SegmentedLog) -> Vec<OwnedEntry> {
    let mut found = Vec::new();
    log.for_each(|entry| found.push(entry.into())).unwrap();
    found
}

#[test]
fn every_entry_of_a_released_log_reads_back() {
    let dir = copy();
    let log = SegmentedLog::open(&dir).unwrap();
    assert!(log.torn_tail().is_none());
    assert_eq!(entries(&log), kept());
    for entry in kept() {
        assert_eq!(log.get(entry.seq).unwrap(), Some(entry));
    }
}

#[test]
fn a_released_log_takes_writes_and_compacts() {
    let dir = copy();
    let log = SegmentedLog::open(&dir).unwrap();
    let seq = log.write(NewEntry::put(b"new", b"value")).unwrap();
    assert_eq!(seq, Seq::new(461));
    let mut all = kept();
    all.extend(log.get(seq).unwrap());
    log.compact(&Compaction::full()).unwrap();
    log.close().unwrap();

    let is_live = |entry: &&OwnedEntry| {
        let mut later = all.iter().filter(|later| later.seq > entry.seq);
        !later.any(|later| later.key == entry.key && later.op != Op::Append)
    };
    let live = Vec::from_iter(all.iter().filter(is_live).cloned());
    assert_eq!(entries(&SegmentedLog::open(&dir).unwrap()), live);
}
