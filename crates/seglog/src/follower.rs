//! A reader that keeps up with a log.

use std::{
    fmt,
    ops::ControlFlow,
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{Entry, Error, ErrorKind, Horizon, Result, Seq, TransactionLog};

/// Reads a log's entries as they are committed, and is told if it may have missed a delete.
pub struct Follower {
    log: Arc<dyn TransactionLog>,
    next: Seq,
    basis: Basis,
}

/// What the follower's state is known to allow for.
enum Basis {
    /// It has read nothing, so it can have missed nothing.
    Empty,
    /// It read from the log under this horizon.
    Seen(Horizon),
    /// It was built elsewhere, so it needs all that follows.
    Snapshot,
}

impl Follower {
    /// Follows `log` from the oldest entry that it still has.
    pub fn from_start(log: Arc<dyn TransactionLog>) -> Self {
        Self {
            log,
            next: Seq::FIRST,
            basis: Basis::Empty,
        }
    }

    /// Follows `log` for a reader that has seen everything up to and including `seq`.
    pub fn after(log: Arc<dyn TransactionLog>, seq: Seq) -> Self {
        Self {
            log,
            next: seq.next(),
            basis: Basis::Snapshot,
        }
    }

    /// The lowest number that is still to be read.
    pub fn next_seq(&self) -> Seq {
        self.next
    }

    /// Visits the new entries, waiting up to `timeout` for the first. Returns how many there were.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::FellBehind`] if the log may have dropped a delete that this follower had not
    /// read, `Unsupported` if it has no [horizon](TransactionLog::horizon), or those of any read.
    pub fn read(
        &mut self,
        timeout: Duration,
        mut visit: impl FnMut(Entry<'_>) -> ControlFlow<()>,
    ) -> Result<u64> {
        let start = Instant::now();
        loop {
            let count = self.read_committed(&mut visit)?;
            let left = timeout.saturating_sub(start.elapsed());
            if count > 0 || !self.log.wait_for(self.next, left)? {
                return Ok(count);
            }
        }
    }

    fn read_committed(
        &mut self,
        visit: &mut impl FnMut(Entry<'_>) -> ControlFlow<()>,
    ) -> Result<u64> {
        let log = Arc::clone(&self.log);
        let before = log.horizon()?;
        let mut cursor = log.entries(self.next..=Seq::MAX)?;
        // Checked after the cursor has fixed its view, so that the check covers that view.
        self.check(log.horizon()?)?;
        let mut count = 0;
        while let Some(entry) = cursor.next_entry()? {
            (self.next, self.basis) = (entry.seq.next(), Basis::Seen(before));
            count += 1;
            if visit(entry).is_break() {
                return Ok(count);
            }
        }
        self.next = self.next.max(before.through.next());
        Ok(count)
    }

    fn check(&self, now: Horizon) -> Result<()> {
        let changed = match self.basis {
            Basis::Empty => false,
            Basis::Seen(then) => then != now,
            Basis::Snapshot => true,
        };
        if !changed || now.through < self.next {
            return Ok(());
        }
        let message = format!(
            "the reader is at entry {}, and entries up to {} were dropped; read again from the start",
            self.next, now.through
        );
        Err(Error::new(ErrorKind::FellBehind, message))
    }
}

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follower")
            .field("next_seq", &self.next)
            .finish_non_exhaustive()
    }
}
