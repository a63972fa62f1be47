//! A log can report trouble and yet commit the writes that it has taken.

use std::{
    ops::RangeInclusive,
    sync::{Arc, Barrier, Mutex},
    time::Duration,
};

use bucketlog_buffer::{Buffer, Limits, LocalBuffer, LocalOptions};
use bucketlog_seglog::{
    Commit, Compaction, CompactionReport, Completer, Error, ErrorKind as LogErrorKind, MemoryLog,
    NewEntry, OwnedEntry, Result, Seq, TransactionLog, Visitor,
};
use bucketlog_types::{ErrorKind, Records};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::{clock, name};

/// Can hold one write back, and is busy meanwhile. Its compactions find the disk full.
struct HeldLog {
    log: MemoryLog,
    hold: Mutex<Hold>,
    /// A compaction meets the test here twice: when it has begun, and before it fails.
    compacting: Barrier,
}

enum Hold {
    Nothing,
    Next,
    Write(Vec<OwnedEntry>, Completer),
}

impl TransactionLog for HeldLog {
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit> {
        let hold = &mut *self.hold.lock().unwrap();
        match hold {
            Hold::Nothing => self.log.submit(batch),
            Hold::Write(..) => Err(Error::new(LogErrorKind::Busy, "a write is under way")),
            Hold::Next => {
                let (copy, mut entries) = (MemoryLog::new(), Vec::new());
                copy.write_batch(batch)?;
                copy.for_each(|entry| entries.push(entry.into()))?;
                let (commit, completer) = Commit::pending(self.next_seq());
                *hold = Hold::Write(entries, completer);
                Ok(commit)
            }
        }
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

    fn compact(&self, _: &Compaction) -> Result<CompactionReport> {
        self.compacting.wait();
        self.compacting.wait();
        Err(Error::new(LogErrorKind::DiskFull, "no room to compact"))
    }

    fn resume(&self) -> Result<()> {
        self.log.resume()
    }
}

struct Scene {
    log: Arc<HeldLog>,
    buffer: Arc<LocalBuffer>,
}

impl Scene {
    async fn new() -> Self {
        let log = Arc::new(HeldLog {
            log: MemoryLog::new(),
            hold: Mutex::new(Hold::Nothing),
            compacting: Barrier::new(2),
        });
        let buffer = LocalBuffer::on_log(log.clone(), clock(), LocalOptions::default());
        let buffer = Arc::new(buffer.await.unwrap());
        Self { log, buffer }
    }

    /// Gives the record's offset.
    fn push(&self, text_bytes: usize) -> JoinHandle<Result<u64, ErrorKind>> {
        let record = format!("{{\"text\":\"{}\"}}", "x".repeat(text_bytes));
        let (buffer, push) = (self.buffer.clone(), Records::parse(record).unwrap().into());
        tokio::spawn(async move {
            let pushed = buffer.push(&name("a"), &push, Limits::default()).await;
            pushed.map(|at| at.offset.get()).map_err(|why| why.kind())
        })
    }

    async fn held_push(&self) -> JoinHandle<Result<u64, ErrorKind>> {
        *self.log.hold.lock().unwrap() = Hold::Next;
        let push = self.push(1);
        while matches!(*self.log.hold.lock().unwrap(), Hold::Next) {
            tokio::task::yield_now().await;
        }
        push
    }

    /// Commits the held write, after a buffer that does not wait for it has had time to go wrong.
    async fn release(&self) {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let hold = &mut *self.log.hold.lock().unwrap();
        if let Hold::Write(entries, completer) = std::mem::replace(hold, Hold::Nothing) {
            let entries = (self.log.next_seq().get()..).zip(&entries);
            let batch =
                entries.map(|(seq, e)| NewEntry::from(e.as_entry()).with_seq(Seq::new(seq)));
            completer.complete(self.log.log.write_batch(&Vec::from_iter(batch)).map(drop));
        }
    }

    async fn meet_compaction(&self) {
        let log = self.log.clone();
        spawn_blocking(move || log.compacting.wait()).await.unwrap();
    }
}

#[tokio::test]
async fn a_busy_log_refuses_one_push_and_costs_no_other_its_offset() {
    let scene = Scene::new().await;
    let (held, refused) = (scene.held_push().await, scene.push(1));
    scene.release().await;
    assert_eq!(held.await.unwrap(), Ok(0));
    assert_eq!(refused.await.unwrap(), Err(ErrorKind::Unavailable));
    assert_eq!(scene.push(1).await.unwrap(), Ok(1));
}

#[tokio::test]
async fn a_compaction_that_fills_the_disk_costs_no_push_its_offset() {
    let scene = Scene::new().await;
    scene.push(100_000).await.unwrap().unwrap();
    let sealed = scene.buffer.prepare_to_persist(&name("a")).await.unwrap();
    scene.buffer.empty(&sealed.unwrap()).await.unwrap();

    let buffer = scene.buffer.clone();
    let reclaim = tokio::spawn(async move { buffer.reclaim().await });
    scene.meet_compaction().await;
    let held = scene.held_push().await;
    scene.meet_compaction().await;
    assert_eq!(reclaim.await.unwrap().unwrap_err().kind(), ErrorKind::Full);

    let next = scene.push(1);
    scene.release().await;
    assert_eq!(held.await.unwrap(), Ok(1));
    assert_eq!(next.await.unwrap(), Ok(2));
}
