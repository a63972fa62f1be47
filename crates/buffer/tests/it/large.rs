//! A large push must not hold up the others while it has the index.

use std::{
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use bucketlog_buffer::{Buffer, Limits, LocalBuffer, LocalOptions};
use bucketlog_seglog::{
    Commit, Compaction, CompactionReport, MemoryLog, NewEntry, Result, Seq, Tail, TransactionLog,
    Visitor,
};
use bucketlog_types::{Offset, OffsetRange, Records};

use crate::{clock, name};

/// Counts the bytes that are lent to it, all of which the buffer has put together itself.
struct CountingLog {
    log: MemoryLog,
    lent_bytes: AtomicUsize,
}

impl CountingLog {
    fn count(&self, batch: &[NewEntry<'_>]) {
        let bytes = batch.iter().map(|entry| entry.value.len()).sum();
        self.lent_bytes.fetch_add(bytes, Relaxed);
    }
}

impl TransactionLog for CountingLog {
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit> {
        self.count(batch);
        self.log.submit(batch)
    }

    fn submit_with_tail(&self, batch: &[NewEntry<'_>], tail: Tail) -> Result<Commit> {
        self.count(batch);
        self.log.submit_with_tail(batch, tail)
    }

    fn scan(&self, range: RangeInclusive<Seq>, visit: &mut Visitor<'_>) -> Result<()> {
        self.log.scan(range, visit)
    }

    fn next_seq(&self) -> Seq {
        self.log.next_seq()
    }

    fn size(&self) -> u64 {
        self.log.size()
    }

    fn compact(&self, options: &Compaction) -> Result<CompactionReport> {
        self.log.compact(options)
    }

    fn resume(&self) -> Result<()> {
        self.log.resume()
    }
}

#[tokio::test]
async fn a_large_push_reaches_the_log_without_a_copy() {
    let log = Arc::new(CountingLog {
        log: MemoryLog::new(),
        lent_bytes: AtomicUsize::new(0),
    });
    let buffer = LocalBuffer::on_log(log.clone(), clock(), LocalOptions::default());
    let buffer = buffer.await.unwrap();
    let records = Records::parse("{}\n".repeat(50_000)).unwrap();
    let (store, push) = (name("a"), records.clone().into());
    let pushed = buffer.push(&store, &push, Limits::default()).await.unwrap();
    assert!(log.lent_bytes.load(Relaxed) < 1000);

    let all = OffsetRange::starting_at(Offset::ZERO, records.count());
    let read = buffer.read(&store, pushed.generation, all, u64::MAX).await;
    assert!(read.unwrap()[0].block.bytes == records.lines());
}
