//! Cursors as a caller sees them.

use bucketlog_buffer::{CursorSet, StoreState};
use bucketlog_types::{
    Cursor, CursorName, Detail, Error, ErrorKind, Generation, Offset, Result, StoreName,
};

use crate::ReadOptions;

/// A store's cursors at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoreCursors {
    /// The store.
    pub store: StoreName,
    /// The generation that the offsets belong to.
    pub generation: Generation,
    /// Where reading starts. A cursor below this has missed records.
    pub first_offset: Offset,
    /// The cursors, by name.
    pub cursors: Vec<Cursor>,
}

impl StoreCursors {
    pub(crate) fn new(state: StoreState, set: CursorSet) -> Self {
        let cursor = |(name, offset)| Cursor::new(name, offset, state.count);
        Self {
            cursors: set.offsets.into_iter().map(cursor).collect(),
            store: state.name,
            generation: state.generation,
            first_offset: state.first_offset,
        }
    }

    /// The cursor of that name.
    pub fn get(&self, name: &str) -> Option<&Cursor> {
        self.cursors.iter().find(|cursor| &*cursor.name == name)
    }

    /// Where a read from the cursor starts. If there is no such cursor yet, it has no offset to
    /// keep to, and starts at the store's first.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a bad name, and `Trimmed` if a trim has passed the cursor.
    pub fn start_of(&self, name: &str) -> Result<Option<Offset>> {
        let (name, store, first) = (name.parse::<CursorName>()?, &self.store, self.first_offset);
        match self.get(&name).map(|cursor| cursor.offset) {
            Some(offset) if offset < first => {
                let message = format!(
                    "cursor {name} of store {store} is at offset {offset}, which is trimmed away; \
                     to go on without the records that it missed, set it to {first}"
                );
                Err(Error::new(ErrorKind::Trimmed, message)
                    .with_detail(Detail::FirstOffset(first.get())))
            }
            start => Ok(start),
        }
    }

    /// The options for a read from [the cursor's start](Self::start_of), in this generation.
    ///
    /// # Errors
    ///
    /// Those of [`start_of`](Self::start_of).
    pub fn read_from(&self, name: &str) -> Result<ReadOptions> {
        let options = ReadOptions::default().generation(self.generation);
        Ok((self.start_of(name)?.into_iter()).fold(options, ReadOptions::offset))
    }
}

/// Conditions on a cursor's move. One that does not hold is a [`Conflict`](ErrorKind::Conflict), and moves nothing.
#[derive(Debug, Clone, Default)]
pub struct CursorOptions {
    pub(super) expect_offset: Option<Offset>,
    pub(super) generation: Option<Generation>,
}

impl CursorOptions {
    /// Moves the cursor only if it stands at `offset`. One that does not exist yet stands at the
    /// store's first offset.
    #[must_use]
    pub fn expect_offset(mut self, offset: impl Into<Offset>) -> Self {
        self.expect_offset = Some(offset.into());
        self
    }

    /// Moves the cursor only if the store is still in the generation that the records were read in.
    #[must_use]
    pub fn generation(mut self, generation: impl Into<Generation>) -> Self {
        self.generation = Some(generation.into());
        self
    }
}
