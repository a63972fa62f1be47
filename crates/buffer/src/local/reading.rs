//! Reads a batch's records from the log by their sequence numbers, passing over other stores' pushes.

use std::ops::ControlFlow;

use bucketlog_seglog::{Entry, Seq, TransactionLog};
use bucketlog_types::{Block, Generation, Offset, OffsetRange, Result, StoreName, logged};
use bytes::Bytes;

use super::{
    LocalBuffer,
    log_index::{BufferedStore, LogIndex},
    replay::incomplete,
    value::{LOG_NAME, PushPlace, Value},
};
use crate::{BufferedBlock, Contents};

/// The most pushes of an open batch that one read lists while it holds the index.
const MAX_OPEN_PUSHES: usize = 8192;

impl LocalBuffer {
    /// Gives `None` if there is no plan, or if its batch leaves the buffer before it is read.
    pub(super) async fn read_planned(
        &self,
        name: &StoreName,
        generation: Generation,
        plan: impl Fn(&BufferedStore) -> Option<Plan>,
        max_bytes: u64,
    ) -> Result<Option<Contents>> {
        let plan = |index: &LogIndex| plan(index.live(name, generation)?);
        let Some(planned) = self.indexed.view(plan).await? else {
            return Ok(None);
        };
        let contents = self
            .blocking(move |indexed| planned.read(&*indexed.log, max_bytes))
            .await?;
        let check = |index: &LogIndex| {
            let Some(store) = index
                .live(name, generation)
                .filter(|_| plan(index).is_some())
            else {
                return Ok(());
            };
            store
                .check_is_whole()
                .and(Err(incomplete(format_args!("a push to store {name}"))))
        };
        if contents.is_none() {
            self.indexed.view(check).await??;
        }
        Ok(contents)
    }
}

/// Which entries to read, as the index had it.
pub(super) struct Plan {
    source: Source,
    range: OffsetRange,
}

enum Source {
    Pushes(Vec<Seq>),
    Seal(Seq),
}

impl Plan {
    /// Covers as much of `range` as lies in the batch that holds its first record.
    pub fn new(store: &BufferedStore, range: OffsetRange) -> Option<Self> {
        if let Some(batch) = store.sealed_holding(range.start) {
            let range = range.intersect(batch.totals.range);
            return (!range.is_empty()).then_some(Self {
                source: Source::Seal(batch.seal),
                range,
            });
        }
        let batch = store
            .open
            .as_ref()
            .filter(|batch| batch.totals.range.start <= range.start)?;
        let mut range = range.intersect(batch.totals.range);
        let pushes = holding(&batch.pushes, range);
        if let Some(left_out) = pushes.get(MAX_OPEN_PUSHES) {
            range.end = left_out.offset;
        }
        let seqs = pushes
            .iter()
            .take(MAX_OPEN_PUSHES)
            .map(|push| push.seq)
            .collect();
        (!range.is_empty()).then_some(Self {
            source: Source::Pushes(seqs),
            range,
        })
    }

    /// Reads up to about `max_bytes`. Gives `None` if an entry is not in the log, as happens when
    /// its batch is emptied and compacted away meanwhile. Blocks.
    fn read(self, log: &dyn TransactionLog, max_bytes: u64) -> Result<Option<Contents>> {
        let seqs = match self.source {
            Source::Pushes(seqs) => seqs,
            Source::Seal(seal) => holding(&sealed_pushes(log, seal)?, self.range)
                .iter()
                .map(|push| push.seq)
                .collect(),
        };
        let mut reader = Reader {
            contents: Contents::default(),
            wanted: self.range,
            budget: max_bytes.max(1),
        };
        try_scan(log, &seqs, |entry| reader.take(&entry))?;
        // What lies before a gap is good to read, but it is not a whole batch.
        let is_enough =
            reader.is_done() || (max_bytes < u64::MAX && !reader.contents.blocks.is_empty());
        Ok(is_enough.then_some(reader.contents))
    }
}

fn holding(pushes: &[PushPlace], range: OffsetRange) -> &[PushPlace] {
    let end = pushes.partition_point(|push| push.offset < range.end);
    let first = pushes[..end]
        .partition_point(|push| push.offset <= range.start)
        .saturating_sub(1);
    &pushes[first..end]
}

fn sealed_pushes(log: &dyn TransactionLog, seq: Seq) -> Result<Vec<PushPlace>> {
    let mut pushes = Vec::new();
    try_scan(log, &[seq], |entry| {
        let (Value::Seal(seal), _) = Value::of(&entry)? else {
            return Err(logged::damaged(
                LOG_NAME,
                &entry,
                "it is not the end of a batch that was written there",
            ));
        };
        pushes = seal.pushes(seq);
        Ok(ControlFlow::Break(()))
    })?;
    Ok(pushes)
}

/// Visits the entries numbered `seqs`, with a visitor that can fail.
fn try_scan(
    log: &dyn TransactionLog,
    seqs: &[Seq],
    mut visit: impl FnMut(Entry<'_>) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut outcome = Ok(());
    log.scan_each(seqs, &mut |entry| {
        visit(entry).unwrap_or_else(|error| {
            outcome = Err(error);
            ControlFlow::Break(())
        })
    })?;
    outcome
}

struct Reader {
    contents: Contents,
    /// What is still to be read.
    wanted: OffsetRange,
    budget: u64,
}

impl Reader {
    fn is_done(&self) -> bool {
        self.wanted.is_empty() || self.budget == 0
    }

    fn take(&mut self, entry: &Entry<'_>) -> Result<ControlFlow<()>> {
        let (Value::Push(push), mut rest) = Value::of(entry)? else {
            return Err(logged::damaged(
                LOG_NAME,
                entry,
                "it is not the push that was written there",
            ));
        };
        if push.offset > self.wanted.start {
            return Ok(ControlFlow::Break(()));
        }
        self.contents.fields.merge(&push.new_fields);
        let mut offset: Offset = push.offset;
        for block in push.blocks {
            let bytes = rest.split_off(..block.stored_bytes);
            let bytes =
                bytes.ok_or_else(|| logged::damaged(LOG_NAME, entry, "a block is cut short"))?;
            if offset + block.count > self.wanted.start {
                let copy = Block::new(
                    block.codec,
                    block.count,
                    block.plain_bytes,
                    Bytes::copy_from_slice(bytes),
                );
                self.contents
                    .blocks
                    .push(BufferedBlock::new(offset, push.pushed_at, copy));
                self.wanted.start = offset + block.count;
                self.budget = self.budget.saturating_sub(block.plain_bytes);
            }
            if self.is_done() {
                return Ok(ControlFlow::Break(()));
            }
            offset += block.count;
        }
        Ok(ControlFlow::Continue(()))
    }
}
