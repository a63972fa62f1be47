//! Cursors in the log: each change puts the store's whole set, which is small.

use std::{
    ops::Bound::{Excluded, Unbounded},
    time::Duration,
};

use async_trait::async_trait;
use bucketlog_types::{Result, StoreName};

use super::{
    LocalBuffer, change::Change, entries::Entries, indexed_log::IndexedLog, log_index::LogIndex,
};
use crate::{CursorChange, CursorSet, KeepCursors, StoreState};

#[async_trait]
impl KeepCursors for LocalBuffer {
    async fn get_cursors(&self, store: &StoreName) -> Result<Option<(StoreState, CursorSet)>> {
        self.indexed.view(|index| index.cursors_of(store)).await
    }

    async fn list_cursors(
        &self,
        after: Option<&StoreName>,
        limit: usize,
    ) -> Result<Vec<(StoreState, CursorSet)>> {
        let page = |index: &LogIndex| {
            let names = (after.map_or(Unbounded, Excluded), Unbounded);
            (index.cursors.range::<StoreName, _>(names))
                .filter_map(|(store, _)| index.cursors_of(store))
                .filter(|(_, set)| !set.offsets.is_empty())
                .take(limit)
                .collect()
        };
        // It does not wait for the disk, so that metrics are given while that hangs.
        self.indexed.gauge(page)
    }

    async fn change_cursor(&self, store: &StoreName, wanted: &CursorChange) -> Result<bool> {
        // Moves must not use up the room that a full disk has been given to drain the buffer.
        if self.indexed.space.is_full() {
            self.blocking(IndexedLog::hold_reserve).await?;
        }
        let make = |change: &mut Change<'_>| {
            let (state, mut set) =
                (change.index.cursors_of(store)).ok_or_else(|| StoreState::not_found(store))?;
            let is_changed = set.apply(wanted, &state, self.clock.now())?;
            if is_changed {
                change.put_cursors(&[(store.clone(), set)])?;
            }
            Ok(is_changed)
        };
        self.indexed.change(make).await
    }

    async fn get_unpublished(&self, age: Duration) -> Result<Vec<StoreName>> {
        let now = self.clock.now();
        let due = |index: &LogIndex| {
            (index.cursors.iter())
                .filter(|(store, set)| {
                    set.is_due(age, now) && index.live(store, set.generation).is_some()
                })
                .map(|(store, _)| store.clone())
                .collect()
        };
        self.indexed.view(due).await
    }

    async fn note_published(&self, store: &StoreName, seen: &CursorSet) -> Result<()> {
        let make = |change: &mut Change<'_>| {
            if let Some((_, mut set)) = change.index.cursors_of(store)
                && set.note_published(seen, self.clock.now())
            {
                change.put_cursors(&[(store.clone(), set)])?;
            }
            Ok(())
        };
        self.indexed.change(make).await
    }

    async fn restore_cursors(&self, sets: &[(StoreName, CursorSet)]) -> Result<()> {
        if sets.is_empty() {
            return Ok(());
        }
        self.indexed.change(|change| change.put_cursors(sets)).await
    }
}

impl Change<'_> {
    fn put_cursors(&mut self, sets: &[(StoreName, CursorSet)]) -> Result<()> {
        let mut entries = Entries::default();
        (sets.iter()).try_for_each(|(store, set)| entries.put_cursors(store, set))?;
        self.submit(entries)?;
        (sets.iter()).for_each(|(store, set)| self.index.set_cursors(store.clone(), set.clone()));
        Ok(())
    }
}

impl LogIndex {
    fn cursors_of(&self, store: &StoreName) -> Option<(StoreState, CursorSet)> {
        let state = self.state(store).filter(|state| !state.deleted)?;
        let set = CursorSet::in_force(self.cursors.get(store).cloned(), &state);
        Some((state.into_owned(), set))
    }

    /// The blank set that a delete puts takes no memory.
    pub fn set_cursors(&mut self, store: StoreName, set: CursorSet) {
        if set == CursorSet::new(set.generation) {
            self.cursors.remove(&store);
        } else {
            self.cursors.insert(store, set);
        }
    }
}
