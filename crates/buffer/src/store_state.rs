//! A store's generation and offsets, and the rules by which every buffer changes them.

use std::time::Duration;

use bucketlog_types::{
    Detail, Error, ErrorKind, Generation, Inherited, ObjectKey, Offset, Result, StoreName,
    Timestamp,
};
use serde::{Deserialize, Serialize};

/// Where a store stands. Always `first_offset <= emptied <= count`.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreState {
    /// The store.
    pub name: StoreName,
    /// Its latest generation.
    pub generation: Generation,
    /// Whether that generation has ended. The offsets are then all 0.
    pub deleted: bool,
    /// The earlier generations whose records this one goes on from, oldest first.
    pub inherited: Vec<Inherited>,
    /// The records below this are trimmed away.
    pub first_offset: Offset,
    /// The records below this have left the buffer for the bucket.
    pub emptied: Offset,
    /// The offset of the next record.
    pub count: Offset,
    /// When the store was created.
    pub created_at: Timestamp,
    /// When records were last pushed, or else the store created.
    pub pushed_at: Timestamp,
    /// Work that a delete, a trim or a close has left for the bucket.
    pub cleanup: Option<Cleanup>,
    /// Whether it takes no more pushes, so that `count` is final. A deleted store is not closed.
    pub closed: bool,
}

/// A note that the bucket does not yet reflect a delete, a trim or a close. It outlives a crash.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cleanup {
    /// When to do the work.
    pub due: Timestamp,
    /// Set by a delete: until then uploads of the ended generation may still land, so its objects
    /// must be swept at least once after it.
    pub sweep_after: Option<Timestamp>,
}

impl Cleanup {
    /// A note from its parts.
    pub fn new(due: Timestamp, sweep_after: Option<Timestamp>) -> Self {
        Self { due, sweep_after }
    }

    /// Whether the timer should do the work now.
    pub fn is_due(&self, now: Timestamp) -> bool {
        // Only a last sweep waits. New work is due even if the clock has stepped back.
        self.due <= now || self.sweep_after != Some(self.due)
    }
}

impl StoreState {
    /// An empty store whose name is new.
    pub fn new(name: StoreName, now: Timestamp) -> Self {
        Self {
            name,
            generation: Generation::FIRST,
            deleted: false,
            inherited: Vec::new(),
            first_offset: Offset::ZERO,
            emptied: Offset::ZERO,
            count: Offset::ZERO,
            created_at: now,
            pushed_at: now,
            cleanup: None,
            closed: false,
        }
    }

    /// The empty store that uses this deleted one's name again.
    pub(crate) fn successor(&self, now: Timestamp) -> Self {
        Self {
            generation: self.generation.next(),
            cleanup: self.cleanup,
            ..Self::new(self.name.clone(), now)
        }
    }

    /// The error for a store that is not there.
    pub fn not_found(name: &StoreName) -> Error {
        Error::new(
            ErrorKind::NotFound,
            format!("there is no store named {name}; a push creates it"),
        )
    }

    /// Whether `generation` is the one that takes pushes.
    pub fn is_live(&self, generation: Generation) -> bool {
        !self.deleted && self.generation == generation
    }

    /// Checks that the store is in generation `expected`.
    ///
    /// # Errors
    ///
    /// `Conflict`, with the generation that it is in.
    pub fn check_generation(&self, expected: Generation) -> Result<()> {
        if self.generation == expected {
            return Ok(());
        }
        let message = format!(
            "store {} is in generation {}, not {expected}: it was deleted or recovered, so offsets may mean other records",
            self.name, self.generation
        );
        Err(Error::new(ErrorKind::Conflict, message)
            .with_detail(Detail::Generation(self.generation.get())))
    }

    /// Whether `batch` is still to be emptied.
    ///
    /// # Errors
    ///
    /// `Conflict` if it is, and is not the `oldest` sealed one.
    pub fn may_empty(&self, batch: &ObjectKey, oldest: Option<&ObjectKey>) -> Result<bool> {
        if !self.is_live(batch.generation) || batch.range.end <= self.emptied {
            return Ok(false);
        }
        if oldest != Some(batch) {
            let message = format!(
                "{batch} is not the store's oldest sealed batch; batches are emptied in order"
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        Ok(true)
    }

    /// Deletes the store, unless it is deleted already. An upload takes at most `settle` to land.
    pub fn end_generation(&mut self, now: Timestamp, settle: Duration) {
        if self.deleted {
            return;
        }
        let may_be_uploading = self.emptied < self.count;
        let sweep_after = if may_be_uploading {
            now + settle
        } else {
            Timestamp::default()
        };
        *self = Self {
            generation: self.generation,
            deleted: true,
            cleanup: Some(Cleanup {
                due: now,
                sweep_after: self.sweep_after().max(Some(sweep_after)),
            }),
            ..Self::new(self.name.clone(), now)
        };
    }

    /// Moves `first_offset` up to `before`. Only records that have left the buffer can go.
    ///
    /// # Errors
    ///
    /// `NotFound` unless `generation` is live, and `Conflict` if records below `before` are still
    /// buffered.
    pub fn trim(&mut self, generation: Generation, before: Offset, now: Timestamp) -> Result<()> {
        if !self.is_live(generation) {
            return Err(Self::not_found(&self.name));
        }
        if before > self.emptied {
            let message = format!(
                "store {} has records below offset {before} in its buffer; flush it first",
                self.name
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        if before > self.first_offset {
            self.first_offset = before;
            self.cleanup = Some(Cleanup::new(now, self.sweep_after()));
        }
        Ok(())
    }

    /// Closes the store, unless it is closed already.
    ///
    /// # Errors
    ///
    /// `NotFound` if it is deleted, and `Conflict` if it is in another generation.
    pub fn close(&mut self, generation: Generation, now: Timestamp) -> Result<()> {
        if self.deleted {
            return Err(Self::not_found(&self.name));
        }
        self.check_generation(generation)?;
        if !self.closed {
            self.closed = true;
            self.cleanup = Some(Cleanup::new(now, self.sweep_after()));
        }
        Ok(())
    }

    /// Whether it is closed and all its records are persisted. Only then may the bucket call it
    /// closed, or a recovery would pass off a part of the records as all of them.
    pub fn is_complete(&self) -> bool {
        self.closed && self.emptied == self.count
    }

    /// Whether the store is in the generation of `seen`, and has had no records since.
    pub fn is_idle_since(&self, seen: &Self) -> bool {
        self.is_live(seen.generation) && self.count == seen.count
    }

    /// The error for a push to this store once it is closed.
    pub(crate) fn refuses_pushes(&self) -> Error {
        let message = format!(
            "store {} is closed, so this push stored nothing; push to another store, or delete this one first",
            self.name
        );
        Error::new(ErrorKind::Closed, message).with_detail(Detail::Count(self.count.get()))
    }

    /// Notes that a cleanup which `began` at that time has brought the bucket up to the state `seen`.
    /// A delete, trim or close since then keeps its own cleanup due.
    pub fn note_cleaned(&mut self, seen: &Self, began: Timestamp) {
        let reflected = |state: &Self| (state.generation, state.deleted, state.first_offset);
        if reflected(self) == reflected(seen) && self.closed == seen.is_complete() {
            let last_sweep = self.sweep_after().filter(|&after| after > began);
            self.cleanup = last_sweep.map(|due| Cleanup {
                due,
                sweep_after: last_sweep,
            });
        }
    }

    fn sweep_after(&self) -> Option<Timestamp> {
        self.cleanup.and_then(|cleanup| cleanup.sweep_after)
    }
}
