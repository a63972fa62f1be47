//! Download counts. They are kept in memory and saved now and then, so that a read costs no sync.

use std::collections::{BTreeMap, BTreeSet};

use bucketlog_types::{Generation, StoreName};

use super::update::Update;

pub(super) struct Downloads {
    totals: BTreeMap<StoreName, (Generation, u64)>,
    unsaved: BTreeSet<StoreName>,
}

impl Downloads {
    pub fn new(saved: BTreeMap<StoreName, (Generation, u64)>) -> Self {
        Self {
            totals: saved,
            unsaved: BTreeSet::new(),
        }
    }

    pub fn total(&self, store: &StoreName, generation: Generation) -> u64 {
        self.totals
            .get(store)
            .filter(|(counted, _)| *counted == generation)
            .map_or(0, |&(_, bytes)| bytes)
    }

    pub fn add(&mut self, store: &StoreName, generation: Generation, bytes: u64) {
        self.totals.insert(
            store.clone(),
            (
                generation,
                self.total(store, generation).saturating_add(bytes),
            ),
        );
        self.unsaved.insert(store.clone());
    }

    pub fn take_unsaved(&mut self) -> Vec<Update> {
        let update = |store: StoreName| {
            let &(generation, bytes) = self.totals.get(&store)?;
            Some(Update::Downloaded {
                store,
                generation,
                bytes,
            })
        };
        std::mem::take(&mut self.unsaved)
            .into_iter()
            .filter_map(update)
            .collect()
    }
}
