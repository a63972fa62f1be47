//! Gives the buffer's commits a duration, so that pushes share syncs and fail together, and the
//! buffer runs ahead of its disk as it does on a real one.

use std::{
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bucketlog_seglog::{
    Commit, Compaction, CompactionReport, NewEntry, Result, SegmentedLog, Seq, Tail,
    TransactionLog, Visitor,
};

use super::world::World;

pub struct SlowLog {
    log: SegmentedLog,
    world: Arc<World>,
    /// Opening waits for commits without yielding, so until then they take no time.
    is_slow: AtomicBool,
}

impl SlowLog {
    pub fn new(log: SegmentedLog, world: &Arc<World>) -> Self {
        Self {
            log,
            world: Arc::clone(world),
            is_slow: AtomicBool::new(false),
        }
    }

    pub fn slow_down(&self) {
        self.is_slow.store(true, Ordering::Relaxed);
    }

    fn delayed(&self, commit: Commit) -> Commit {
        if !self.is_slow.load(Ordering::Relaxed) {
            return commit;
        }
        let (slow, completer) = Commit::pending(commit.first_seq());
        let world = Arc::clone(&self.world);
        tokio::spawn(async move {
            world.rest(0..=8).await;
            if commit.outcome().is_some() {
                world.count("log: commit shared a sync", 1);
            }
            completer.complete(commit.await.map(drop));
        });
        slow
    }
}

impl TransactionLog for SlowLog {
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit> {
        Ok(self.delayed(self.log.submit(batch)?))
    }

    fn submit_with_tail(&self, batch: &[NewEntry<'_>], tail: Tail) -> Result<Commit> {
        Ok(self.delayed(self.log.submit_with_tail(batch, tail)?))
    }

    fn scan(&self, range: RangeInclusive<Seq>, visit: &mut Visitor<'_>) -> Result<()> {
        self.log.scan(range, visit)
    }

    fn scan_each(&self, seqs: &[Seq], visit: &mut Visitor<'_>) -> Result<()> {
        self.log.scan_each(seqs, visit)
    }

    fn next_seq(&self) -> Seq {
        self.log.next_seq()
    }

    fn size(&self) -> u64 {
        self.log.size()
    }

    fn compact(&self, options: &Compaction) -> Result<CompactionReport> {
        let report = self.log.compact(options);
        match &report {
            Ok(report) if report.entries_dropped == 0 => {}
            Ok(_) => self.world.note("log: compacted"),
            Err(_) => self.world.note("log: compaction failed"),
        }
        report
    }

    fn resume(&self) -> Result<()> {
        (self.log.resume()).inspect(|()| self.world.note("log: resumed after a failure"))
    }

    fn close(&self) -> Result<()> {
        self.log.close()
    }
}
