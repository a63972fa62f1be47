//! The writes that are not yet committed: those that wait for a slot, and those in slots under way.
//!
//! A slot that has been put may land at any later time. So when its writes fail, the slot stays under
//! way, byte for byte, and a void slot follows it. Only when that too is in the bucket are the failed
//! writes gone for good, and only then can a lane resume.

use std::{collections::VecDeque, mem::take};

use bucketlog_seglog::{Commit, Completer, Error, ErrorKind, NewEntry, Op, Result, Seq};

use crate::{
    LANES,
    format::{Draft, Kind, Position},
};

/// A slot of this size goes at once. Waiting would save next to nothing on its request, and would
/// hold a bulk load to one piece for each interval.
const FULL_SLOT_BYTES: usize = 256 << 10;

/// What a waiting write takes besides its entries.
const WRITE_BYTES: usize = 128;

pub(crate) struct Queue {
    lanes: [Lane; LANES],
    /// The next slot's entries, and who waits for them.
    open: (Draft, Vec<Completer>),
    /// The next slot is not to wait for the interval.
    is_hurried: bool,
    under_way: VecDeque<UnderWay>,
    /// The first of `under_way`, or else the next slot.
    unanswered: Position,
    waiting_bytes: usize,
    health: Health,
}

struct Lane {
    /// The number for an entry that has none.
    next: Seq,
    /// The lowest that a caller may choose. It is below `next` after failed writes.
    lowest: Seq,
    /// Each lane resumes by itself, so that none goes on without knowing what it has lost.
    stopped_by: Option<Error>,
}

struct UnderWay {
    waiters: Vec<Completer>,
    bytes: usize,
}

enum Health {
    Good,
    /// The writes of the slots under way have failed.
    Unsettled {
        cause: Error,
        /// The first of those slots, until the void slot is under way.
        void_from: Option<u64>,
    },
    Ended(Error),
}

/// Commits to complete once the queue's lock is free.
#[must_use]
pub(crate) struct Answers(Vec<Completer>, Result<()>);

impl Answers {
    pub fn give(self) {
        (self.0.into_iter()).for_each(|waiter| waiter.complete(self.1.clone()));
    }
}

impl Queue {
    pub fn new(first: Position, next_seqs: [Seq; LANES]) -> Self {
        Self {
            lanes: next_seqs.map(|next| Lane {
                next,
                lowest: next,
                stopped_by: None,
            }),
            open: Default::default(),
            is_hurried: false,
            under_way: VecDeque::new(),
            unanswered: first,
            waiting_bytes: 0,
            health: Health::Good,
        }
    }

    pub fn next_seq(&self, lane: usize) -> Seq {
        self.lanes[lane].next
    }

    /// The first slot that is not known to be in the bucket, and how many are under way from it on.
    pub fn frontier(&self) -> (Position, u64) {
        (self.unanswered, self.under_way.len() as u64)
    }

    /// The size of the entries that wait for a slot.
    pub fn open_bytes(&self) -> usize {
        self.open.0.bytes()
    }

    pub fn hurry(&mut self) {
        self.is_hurried = self.open_bytes() > 0;
    }

    /// Whether the next slot goes at once, whatever the interval.
    pub fn is_urgent(&self) -> bool {
        self.is_hurried || self.open_bytes() >= FULL_SLOT_BYTES
    }

    pub fn waiting_bytes(&self) -> usize {
        self.waiting_bytes
    }

    pub fn bytes_under_way(&self) -> usize {
        self.under_way.iter().map(|slot| slot.bytes).sum()
    }

    pub fn ending(&self) -> Option<&Error> {
        match &self.health {
            Health::Ended(cause) => Some(cause),
            _ => None,
        }
    }

    /// Fails while the log as a whole takes no writes.
    pub fn check_healthy(&self) -> Result<()> {
        match &self.health {
            Health::Good => Ok(()),
            Health::Unsettled { cause, .. } | Health::Ended(cause) => Err(cause.clone()),
        }
    }

    pub fn submit(&mut self, lane: usize, batch: &[NewEntry<'_>], now: u64) -> Result<Commit> {
        self.check_healthy()?;
        let numbers = &mut self.lanes[lane];
        numbers.stopped_by.clone().map_or(Ok(()), Err)?;
        let first = (batch.first().and_then(|entry| entry.seq)).unwrap_or(numbers.next);
        if batch.is_empty() {
            return Ok(self.after_all(first));
        }
        let mut entries = Vec::with_capacity(batch.len());
        let (mut next, mut lowest) = (numbers.next, numbers.lowest);
        for new in batch {
            let entry = new.resolve(next, now);
            if !(lowest..Seq::MAX).contains(&entry.seq) {
                let message = format!(
                    "sequence number {} cannot be used: numbers must rise from {lowest}, and stay below {}",
                    entry.seq,
                    Seq::MAX
                );
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            if entry.op == Op::Delete && !entry.value.is_empty() {
                let message = "a delete cannot carry a value";
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
            (next, lowest) = (entry.seq.next(), entry.seq.next());
            entries.push(entry);
        }
        (numbers.next, numbers.lowest) = (numbers.next.max(next), lowest);

        let (draft, waiters) = &mut self.open;
        let before = draft.bytes();
        (entries.into_iter()).for_each(|entry| draft.add(lane, entry));
        self.waiting_bytes += draft.bytes() - before + WRITE_BYTES;
        let (commit, waiter) = Commit::pending(first);
        waiters.push(waiter);
        Ok(commit)
    }

    /// A commit that succeeds with the last write so far, and costs no put.
    pub fn after_all(&mut self, first_seq: Seq) -> Commit {
        let waiters = match self.under_way.back_mut() {
            _ if !self.open.1.is_empty() => &mut self.open.1,
            Some(last) if !last.waiters.is_empty() => &mut last.waiters,
            _ => return Commit::done(first_seq),
        };
        let (commit, waiter) = Commit::pending(first_seq);
        waiters.push(waiter);
        commit
    }

    /// Whether [`cut`](Self::cut) would give a slot.
    pub fn has_slot(&self) -> bool {
        match self.health {
            Health::Good => self.open_bytes() > 0,
            Health::Unsettled { void_from, .. } => void_from.is_some(),
            Health::Ended(_) => false,
        }
    }

    /// Takes the next slot, which is under way from now on.
    pub fn cut(&mut self) -> Option<(Position, Kind, Draft)> {
        let answered = self.unanswered.slot;
        let kind = match &mut self.health {
            Health::Good if self.open.0.bytes() > 0 => Kind::Entries { answered },
            Health::Unsettled { void_from, .. } => Kind::Void {
                from: void_from.take()?,
            },
            _ => return None,
        };
        let at = self.unanswered.later_by(self.under_way.len() as u64);
        let (draft, waiters) = take(&mut self.open);
        self.is_hurried = false;
        let bytes = self.waiting_bytes - self.bytes_under_way();
        self.under_way.push_back(UnderWay { waiters, bytes });
        Some((at, kind, draft))
    }

    /// Notes that the oldest slot under way is in the bucket.
    pub fn note_landed(&mut self, kind: Kind) -> Answers {
        let Some(UnderWay { waiters, bytes }) = self.under_way.pop_front() else {
            return Answers(Vec::new(), Ok(()));
        };
        self.unanswered = self.unanswered.later_by(1);
        self.waiting_bytes -= bytes;
        if let (Kind::Void { .. }, Health::Unsettled { .. }) = (kind, &self.health) {
            self.health = Health::Good;
        }
        Answers(waiters, Ok(()))
    }

    /// Fails every write that is not yet committed. `next_seqs` follow the lanes' committed entries.
    pub fn fail(&mut self, cause: Error, next_seqs: [Seq; LANES]) -> Answers {
        if matches!(self.health, Health::Good) {
            for (lane, lowest) in self.lanes.iter_mut().zip(next_seqs) {
                (lane.lowest, lane.stopped_by) = (lowest, Some(cause.clone()));
            }
            self.health = Health::Unsettled {
                cause: cause.clone(),
                void_from: Some(self.unanswered.slot),
            };
        }
        self.take_waiters(cause)
    }

    pub fn resume(&mut self, lane: usize) -> Result<()> {
        self.check_healthy()?;
        self.lanes[lane].stopped_by = None;
        Ok(())
    }

    /// Fails every write that is not yet committed, and all later calls. The first cause stays.
    pub fn end(&mut self, cause: Error) -> Answers {
        if self.ending().is_none() {
            self.health = Health::Ended(cause.clone());
        }
        self.take_waiters(cause)
    }

    fn take_waiters(&mut self, cause: Error) -> Answers {
        let slots = self.under_way.iter_mut();
        let mut waiters = Vec::from_iter(slots.flat_map(|slot| take(&mut slot.waiters)));
        waiters.extend(take(&mut self.open).1);
        self.waiting_bytes = self.bytes_under_way();
        Answers(waiters, Err(cause))
    }
}
