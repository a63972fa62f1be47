//! Batches that have their numbers and wait to be written. Nothing here does I/O.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
};

use super::Options;
use crate::{
    Commit, Error, ErrorKind, NewEntry, Result, Seq, Tail,
    commit::{Driver, Signal},
    entry::{check_batch, resolve},
    format::{entry::MAX_OVERHEAD, frame::Frames},
};

/// The most that an entry's key and value may take together.
pub const MAX_ENTRY_BYTES: usize = 1 << 30;
/// A group takes no more batches past this size, so that segments stay near theirs.
const GROUP_BYTES: u64 = 8 << 20;
/// A written group's buffer is used again unless it is larger than this.
const SPARE_BYTES: usize = 4 << 20;

/// Batches that share one write and one sync.
pub struct Group {
    pub frames: Frames,
    pub signal: Arc<Signal>,
    /// A task is waiting, so the background thread must write it.
    pub awaited: bool,
    /// The background thread has seen it waiting before.
    pub noticed: bool,
}

pub struct Queue {
    pub groups: VecDeque<Group>,
    /// Some thread is writing the groups.
    pub has_leader: bool,
    /// Why batches are refused.
    pub failure: Option<Error>,
    pub closed: bool,
    /// Whether a batch has come since the background thread last looked.
    pub busy: bool,
    /// The background thread has stopped looking, and must be woken.
    pub asleep: bool,
    pub last_assigned: Seq,
    /// A caller's number must be above this. Only failed writes leave it below `last_assigned`.
    pub last_accepted: Seq,
    pending_bytes: usize,
    max_pending_bytes: usize,
    group_bytes: usize,
    spare: Frames,
    driver: Weak<dyn Driver>,
}

impl Queue {
    pub fn new(
        last_accepted: Seq,
        last_assigned: Seq,
        options: &Options,
        driver: Weak<dyn Driver>,
    ) -> Self {
        Self {
            groups: VecDeque::new(),
            has_leader: false,
            failure: None,
            closed: false,
            busy: false,
            asleep: false,
            last_assigned: last_assigned.max(last_accepted),
            last_accepted,
            pending_bytes: 0,
            max_pending_bytes: options.max_pending_bytes,
            group_bytes: GROUP_BYTES.min(options.segment_bytes) as usize,
            spare: Frames::default(),
            driver,
        }
    }

    pub fn submit(
        &mut self,
        batch: &[NewEntry<'_>],
        tail: Option<Tail>,
        now: u64,
    ) -> Result<Commit> {
        self.check_room()?;
        let bytes = encoded_bound(batch)?;
        if let Some(tail) = &tail {
            size_within_limit(&tail.entry(batch)?, tail.len)?;
        }
        let next = self.last_assigned.next();
        self.last_accepted = check_batch(batch, next, self.last_accepted.next())?.previous();
        self.last_assigned = self.last_assigned.max(self.last_accepted);

        let mut group = self.take_open_group();
        let before = group.frames.len();
        group.frames.reserve(bytes);
        let mut entries = resolve(batch, next, now);
        if let Some(tail) = tail {
            (entries.by_ref().take(tail.index)).for_each(|entry| group.frames.push(entry));
            if let Some(entry) = entries.next() {
                group.frames.push_with_tail(entry, tail);
            }
        }
        entries.for_each(|entry| group.frames.push(entry));
        group.frames.end_batch();
        self.pending_bytes += group.frames.len() - before;
        let chosen = batch.first().and_then(|entry| entry.seq);
        let commit = Commit::on(chosen.unwrap_or(next), &group.signal);
        self.groups.push_back(group);
        Ok(commit)
    }

    fn check_room(&self) -> Result<()> {
        if self.closed {
            return Err(Error::closed());
        }
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if self.pending_bytes > self.max_pending_bytes {
            let bytes = self.pending_bytes;
            let message =
                format!("{bytes} bytes are still to be written; wait for earlier commits");
            return Err(Error::new(ErrorKind::Busy, message));
        }
        Ok(())
    }

    fn take_open_group(&mut self) -> Group {
        let has_room = |group: &mut Group| group.frames.len() < self.group_bytes;
        self.groups.pop_back_if(has_room).unwrap_or_else(|| Group {
            frames: std::mem::take(&mut self.spare),
            signal: Signal::new(Some(self.driver.clone())),
            awaited: false,
            noticed: false,
        })
    }

    /// Call it before the group's signal is settled: whoever sees the outcome may submit at once, and
    /// must then find the room, or the failure.
    pub fn note_outcome(&mut self, frames: &Frames, outcome: &Result<()>) {
        self.pending_bytes -= frames.len();
        if let Err(error) = outcome {
            self.failure = Some(error.clone());
        }
    }

    /// Takes back the buffer of a group that has left the queue.
    pub fn recycle(&mut self, mut frames: Frames) {
        if frames.capacity() <= SPARE_BYTES {
            frames.clear();
            self.spare = frames;
        }
    }

    /// Fails every waiting group, and every later batch. Returns the signals to wake.
    pub fn fail(&mut self, error: &Error) -> Vec<Arc<Signal>> {
        self.failure = Some(error.clone());
        let mut signals = Vec::new();
        while let Some(group) = self.groups.pop_front() {
            self.pending_bytes -= group.frames.len();
            group.signal.settle(Err(error.clone()));
            self.recycle(group.frames);
            signals.push(group.signal);
        }
        signals
    }
}

/// The most bytes that the entries of `batch` can take, if none is too large.
fn encoded_bound(batch: &[NewEntry<'_>]) -> Result<usize> {
    batch.iter().try_fold(0, |sum: usize, entry| {
        Ok(sum.saturating_add(size_within_limit(entry, 0)? + MAX_OVERHEAD))
    })
}

#[inline]
fn size_within_limit(entry: &NewEntry<'_>, tail_len: usize) -> Result<usize> {
    let bytes = (entry.key.len() + entry.value.len()).saturating_add(tail_len);
    if bytes > MAX_ENTRY_BYTES {
        return Err(Error::invalid(format!(
            "an entry of {bytes} bytes is over the limit of 1 GiB; split it"
        )));
    }
    Ok(bytes)
}
