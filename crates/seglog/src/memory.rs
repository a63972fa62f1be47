//! A log that lives and dies with its process.

use std::{
    collections::HashSet,
    ops::RangeInclusive,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::{
    Commit, Compaction, CompactionReport, Cursor, Entry, Error, Horizon, NewEntry, Op, OwnedEntry,
    Result, Seq, TransactionLog, Visitor,
    clock::Clock,
    cursor::drain,
    entry::{check_batch, resolve},
};

/// A [`TransactionLog`] in memory, for tests and for state that need not last.
#[derive(Debug, Default)]
pub struct MemoryLog {
    contents: Mutex<Contents>,
    written: Condvar,
    clock: Clock,
}

#[derive(Debug, Default)]
struct Contents {
    entries: Vec<Arc<OwnedEntry>>,
    last_seq: Seq,
    size: u64,
    horizon: Horizon,
    closed: bool,
}

impl MemoryLog {
    /// An empty log.
    pub fn new() -> Self {
        Self::default()
    }

    fn lock_if_open(&self) -> Result<MutexGuard<'_, Contents>> {
        let contents = self.contents.lock();
        if contents.closed {
            return Err(Error::closed());
        }
        Ok(contents)
    }

    fn snapshot(&self, range: RangeInclusive<Seq>) -> Result<Snapshot> {
        let entries = &self.lock_if_open()?.entries;
        let rest = &entries[entries.partition_point(|entry| entry.seq < *range.start())..];
        let within = rest[..rest.partition_point(|entry| entry.seq <= *range.end())].to_vec();
        Ok(Snapshot { within, lent: 0 })
    }
}

impl Contents {
    fn replace_entries(&mut self, entries: Vec<Arc<OwnedEntry>>) {
        self.size = entries.iter().map(|entry| size(entry.as_entry())).sum();
        self.entries = entries;
    }
}

/// An entry's number, timestamp, op, key and value.
fn size(entry: Entry<'_>) -> u64 {
    (8 + 8 + 1 + entry.key.len() + entry.value.len()) as u64
}

impl TransactionLog for MemoryLog {
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit> {
        let now = self.clock.now();
        let mut contents = self.lock_if_open()?;
        let next = contents.last_seq.next();
        contents.last_seq = check_batch(batch, next, next)?.previous();
        for entry in resolve(batch, next, now) {
            contents.size += size(entry);
            contents.entries.push(Arc::new(entry.into()));
        }
        self.written.notify_all();
        let chosen = batch.first().and_then(|entry| entry.seq);
        Ok(Commit::done(chosen.unwrap_or(next)))
    }

    fn scan(&self, range: RangeInclusive<Seq>, visit: &mut Visitor<'_>) -> Result<()> {
        drain(&mut self.snapshot(range)?, visit)
    }

    fn next_seq(&self) -> Seq {
        self.contents.lock().last_seq.next()
    }

    fn size(&self) -> u64 {
        self.contents.lock().size
    }

    fn compact(&self, options: &Compaction) -> Result<CompactionReport> {
        let now = self.clock.now();
        let contents = &mut *self.lock_if_open()?;
        let mut report = CompactionReport::default();
        let (mut superseded, mut kept) = (HashSet::new(), Vec::new());
        for entry in contents.entries.iter().rev() {
            if superseded.contains(&entry.key) {
                continue;
            }
            if entry.op != Op::Append {
                superseded.insert(&entry.key);
            }
            if entry.op == Op::Delete && options.delete_has_expired(entry.timestamp, now) {
                contents.horizon.advance(entry.seq);
                report.deletes_dropped += 1;
            } else {
                kept.push(Arc::clone(entry));
            }
        }
        kept.reverse();
        report.entries_dropped = (contents.entries.len() - kept.len()) as u64;
        report.bytes_before = contents.size;
        contents.replace_entries(kept);
        report.bytes_after = contents.size;
        Ok(report)
    }

    fn resume(&self) -> Result<()> {
        self.lock_if_open().map(drop)
    }

    fn entries(&self, range: RangeInclusive<Seq>) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(self.snapshot(range)?))
    }

    fn wait_for(&self, seq: Seq, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        loop {
            let mut contents = self.lock_if_open()?;
            let reached = contents.last_seq >= seq.max(Seq::FIRST);
            let left = timeout.saturating_sub(start.elapsed());
            if reached || left.is_zero() {
                return Ok(reached);
            }
            self.written.wait_for(&mut contents, left);
        }
    }

    fn drop_before(&self, seq: Seq) -> Result<()> {
        let mut contents = self.lock_if_open()?;
        let count = contents.entries.partition_point(|entry| entry.seq < seq);
        let kept = contents.entries.split_off(count);
        if let Some(last_dropped) = contents.entries.last().map(|entry| entry.seq) {
            contents.horizon.advance(last_dropped);
        }
        contents.replace_entries(kept);
        Ok(())
    }

    fn horizon(&self) -> Result<Horizon> {
        Ok(self.contents.lock().horizon)
    }

    fn close(&self) -> Result<()> {
        self.contents.lock().closed = true;
        self.written.notify_all();
        Ok(())
    }
}

struct Snapshot {
    within: Vec<Arc<OwnedEntry>>,
    lent: usize,
}

impl Cursor for Snapshot {
    fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        self.lent += 1;
        Ok(self.within.get(self.lent - 1).map(|entry| entry.as_entry()))
    }
}
