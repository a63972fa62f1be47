//! What the tests share.

use std::collections::BTreeMap;

use bucketlog_seglog::{
    FaultyFileSystem, Op, Options, OwnedEntry, Result, SegmentedLog, TransactionLog,
};

pub const DIR: &str = "/data/log";

/// Options for a log on `disk` that does nothing unless it is asked to.
pub fn simulated(disk: &FaultyFileSystem, segment_bytes: u64) -> Options {
    Options::default()
        .file_system(disk.mount())
        .background_threads(false)
        .clock(|| 1_700_000_000_000)
        .segment_bytes(segment_bytes)
}

pub fn open(disk: &FaultyFileSystem, segment_bytes: u64) -> Result<SegmentedLog> {
    SegmentedLog::open_with(DIR, simulated(disk, segment_bytes))
}

pub fn read_all(log: &impl TransactionLog) -> Result<Vec<OwnedEntry>> {
    let mut entries = Vec::new();
    log.for_each(|entry| entries.push(entry.into()))?;
    Ok(entries)
}

/// The map that `entries` build: under each key, its put and the appends after it.
pub fn map_of(entries: &[OwnedEntry]) -> BTreeMap<&[u8], Vec<&OwnedEntry>> {
    let mut map: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in entries {
        if entry.op != Op::Append {
            map.remove(&entry.key[..]);
        }
        if entry.op != Op::Delete {
            map.entry(&entry.key[..]).or_default().push(entry);
        }
    }
    map
}
