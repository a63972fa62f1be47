//! A store's cursors, and the rules by which every buffer changes them.

use std::{collections::BTreeMap, time::Duration};

use bucketlog_types::{
    CursorName, Detail, Error, ErrorKind, Generation, Offset, Result, StoreName, Timestamp,
    limits::MAX_CURSORS,
};

use crate::StoreState;

/// The cursors of one generation of a store. A buffer stores them as one value.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CursorSet {
    /// The generation that the offsets belong to. In any other, the set is void.
    pub generation: Generation,
    /// The next record that each cursor is to read.
    pub offsets: BTreeMap<CursorName, Offset>,
    /// Rises with each change, from 0 before the first. It orders the set's copies in the bucket.
    pub revision: u64,
    /// When the oldest change was made that the bucket lacks.
    pub unpublished_since: Option<Timestamp>,
}

/// A cursor's move or removal.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CursorChange {
    /// The cursor.
    pub name: CursorName,
    /// The generation that the change was decided on.
    pub generation: Generation,
    /// Where the cursor is to stand. `None` removes it.
    pub to: Option<Offset>,
    /// Where it must stand before. One that does not exist stands at the store's first offset.
    pub expect_offset: Option<Offset>,
}

impl CursorChange {
    /// A change with no condition but its generation.
    pub fn new(name: CursorName, generation: Generation, to: Option<Offset>) -> Self {
        Self {
            name,
            generation,
            to,
            expect_offset: None,
        }
    }
}

impl CursorSet {
    /// No cursors.
    pub fn new(generation: Generation) -> Self {
        Self {
            generation,
            offsets: BTreeMap::new(),
            revision: 0,
            unpublished_since: None,
        }
    }

    /// The cursors of a store that stands at `state`, given the set that is stored under its name.
    pub fn in_force(stored: Option<Self>, state: &StoreState) -> Self {
        (stored.filter(|set| state.is_live(set.generation)))
            .unwrap_or_else(|| Self::new(state.generation))
    }

    /// Makes the change in the set that is [in force](Self::in_force), and tells whether the set is
    /// now another, and so must be stored.
    ///
    /// # Errors
    ///
    /// `NotFound` if the store is deleted, `Conflict` for a condition that does not hold,
    /// `InvalidInput` past the store's count, `Trimmed` below its first offset, and `TooLarge` for
    /// one cursor too many.
    pub fn apply(
        &mut self,
        change: &CursorChange,
        state: &StoreState,
        now: Timestamp,
    ) -> Result<bool> {
        let (store, name) = (&state.name, &change.name);
        if state.deleted {
            return Err(StoreState::not_found(store));
        }
        state.check_generation(change.generation)?;
        let before = self.offsets.get(name).copied();
        let stands_at = before.unwrap_or(state.first_offset);
        if let Some(expected) = change.expect_offset.filter(|at| *at != stands_at) {
            let message = format!(
                "cursor {name} of store {store} is at offset {stands_at}, not {expected}; read on from there"
            );
            return Err(Error::new(ErrorKind::Conflict, message)
                .with_detail(Detail::CursorOffset(stands_at.get())));
        }
        if change.to == before {
            return Ok(false);
        }
        if let Some(to) = change.to {
            check_place(state, stands_at, to)?;
            if before.is_none() && self.offsets.len() >= MAX_CURSORS {
                return Err(too_many(store));
            }
            self.offsets.insert(name.clone(), to);
        } else {
            self.offsets.remove(name);
        }
        // By the clock, so that the moves in a restored backup come after those that it has missed.
        self.revision = self.revision.saturating_add(1).max(now.as_millis());
        self.unpublished_since.get_or_insert(now);
        Ok(true)
    }

    /// Notes that the bucket has `seen`, and tells whether the set is now another. Changes since
    /// then wait their own turn, so a cursor that never rests is not published without a pause.
    pub fn note_published(&mut self, seen: &Self, now: Timestamp) -> bool {
        let is_news = self.generation == seen.generation && self.unpublished_since.is_some();
        if is_news {
            self.unpublished_since = (self.revision > seen.revision).then_some(now);
        }
        is_news
    }

    /// Whether the bucket lacks a change that is at least `age` old, or is dated in the future.
    pub fn is_due(&self, age: Duration, now: Timestamp) -> bool {
        (self.unpublished_since).is_some_and(|since| since > now || now.since(since) >= age)
    }
}

/// A reader may report records that were trimmed after it read them, so a move forwards is in order
/// even below the first offset.
fn check_place(state: &StoreState, from: Offset, to: Offset) -> Result<()> {
    let (store, count, first) = (&state.name, state.count, state.first_offset);
    if to > count {
        let message =
            format!("store {store} has {count} records, so no cursor can stand at offset {to}");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    if to < first.min(from) {
        let message = format!(
            "offset {to} of store {store} is trimmed away; set the cursor to {first} or later"
        );
        return Err(
            Error::new(ErrorKind::Trimmed, message).with_detail(Detail::FirstOffset(first.get()))
        );
    }
    Ok(())
}

fn too_many(store: &StoreName) -> Error {
    let message = format!(
        "store {store} has {MAX_CURSORS} cursors, which is the limit; delete one that is not in use"
    );
    Error::new(ErrorKind::TooLarge, message)
}
