//! However a full disk first shows, the reserve goes to the work that drains the buffer.

use std::{
    io,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use bucketlog_buffer::{Buffer, Limits, LocalBuffer, LocalOptions, Reserve};
use bucketlog_seglog::{
    Commit, Compaction, CompactionReport, Error, ErrorKind as LogErrorKind, MemoryLog, NewEntry,
    Result, Seq, TransactionLog, Visitor,
};
use bucketlog_types::{ErrorKind, Records};

use crate::{clock, name, push};

/// Once it is full, the reserve is the only room that it has.
#[derive(Default)]
struct Disk {
    log: MemoryLog,
    is_full: AtomicBool,
    is_reserved: AtomicBool,
    has_failed: AtomicBool,
}

impl Disk {
    fn check_room(&self) -> Result<()> {
        if self.is_full.load(SeqCst) && self.is_reserved.load(SeqCst) {
            return Err(Error::new(LogErrorKind::DiskFull, "no room"));
        }
        Ok(())
    }
}

impl Reserve for Disk {
    fn hold(&self) -> io::Result<()> {
        if !self.is_reserved.load(SeqCst) && self.is_full.load(SeqCst) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.is_reserved.store(true, SeqCst);
        Ok(())
    }

    fn release(&self) {
        self.is_reserved.store(false, SeqCst);
    }
}

impl TransactionLog for Disk {
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit> {
        if self.has_failed.load(SeqCst) {
            return Err(Error::new(LogErrorKind::Io, "a write has failed"));
        }
        self.log.submit(batch)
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
        self.check_room()?;
        self.log.compact(options)
    }

    fn resume(&self) -> Result<()> {
        if self.has_failed.load(SeqCst) {
            self.check_room()?;
        }
        self.has_failed.store(false, SeqCst);
        Ok(())
    }
}

async fn buffer_with_a_large_record() -> (Arc<Disk>, LocalBuffer) {
    let disk = Arc::new(Disk::default());
    let options = LocalOptions::default().reserve(disk.clone());
    let buffer = LocalBuffer::on_log(disk.clone(), clock(), options);
    let buffer = buffer.await.unwrap();
    let record = format!("{{\"text\":\"{}\"}}", "x".repeat(100_000));
    push(&buffer, "a", &record).await;
    (disk, buffer)
}

async fn refusal(buffer: &LocalBuffer) -> ErrorKind {
    let (store, push) = (name("a"), Records::parse("{}").unwrap().into());
    let pushed = buffer.push(&store, &push, Limits::default()).await;
    pushed.unwrap_err().kind()
}

#[tokio::test]
async fn a_log_that_needs_room_to_resume_gets_the_reserve() {
    let (disk, buffer) = buffer_with_a_large_record().await;
    disk.has_failed.store(true, SeqCst);
    disk.is_full.store(true, SeqCst);
    let sealed = buffer.prepare_to_persist(&name("a")).await.unwrap();
    buffer.empty(&sealed.unwrap()).await.unwrap();
    assert_eq!(refusal(&buffer).await, ErrorKind::Full);
}

#[tokio::test]
async fn a_push_does_not_take_the_reserve_from_the_compaction_that_needs_it() {
    let (disk, buffer) = buffer_with_a_large_record().await;
    let sealed = buffer.prepare_to_persist(&name("a")).await.unwrap();
    buffer.empty(&sealed.unwrap()).await.unwrap();
    disk.is_full.store(true, SeqCst);
    assert_eq!(buffer.reclaim().await.unwrap_err().kind(), ErrorKind::Full);
    assert_eq!(refusal(&buffer).await, ErrorKind::Full);
    buffer.reclaim().await.unwrap();
    assert!(disk.size() < 1000);
}

#[tokio::test]
async fn a_push_to_a_closed_buffer_holds_no_reserve() {
    let (disk, buffer) = buffer_with_a_large_record().await;
    buffer.release_reserve().await;
    buffer.close().await.unwrap();
    assert_eq!(refusal(&buffer).await, ErrorKind::Unavailable);
    assert!(!disk.is_reserved.load(SeqCst));
}
