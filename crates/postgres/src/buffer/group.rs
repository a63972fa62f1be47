//! What a group of pushes makes of its stores, worked out in memory while their locks are held.

use std::collections::{BTreeMap, BTreeSet};

use bucketlog_buffer::{Admission, Limits, ProducerMark, Push, Pushed, StoreState};
use bucketlog_types::{ObjectKey, OffsetRange, Result, StoreName, Timestamp};

use super::{
    batches,
    chunks::{self, Chunk},
    producers::{self, Producer},
    stores::{self, Loaded, Sealed, Store},
};
use crate::db::Statement;

pub(super) struct Group {
    now: Timestamp,
    /// The size of the whole buffer, with the pushes so far.
    pub buffered: u64,
    stores: BTreeMap<StoreName, Store>,
    changed: BTreeSet<StoreName>,
    old_marks: BTreeMap<Producer, ProducerMark>,
    new_marks: BTreeMap<Producer, ProducerMark>,
    /// A chunk never spans two batches, so sealing moves a store's chunks on from here.
    open_chunks: BTreeMap<StoreName, Vec<Chunk>>,
    sealed_chunks: Vec<Chunk>,
    sealed: Vec<Sealed>,
}

impl Group {
    pub fn new(loaded: Loaded, marks: BTreeMap<Producer, ProducerMark>, buffered: u64) -> Self {
        let by_name = |store: Store| (store.state.name.clone(), store);
        Self {
            now: loaded.now,
            buffered,
            stores: loaded.stores.into_iter().map(by_name).collect(),
            changed: BTreeSet::new(),
            old_marks: marks,
            new_marks: BTreeMap::new(),
            open_chunks: BTreeMap::new(),
            sealed_chunks: Vec::new(),
            sealed: Vec::new(),
        }
    }

    /// A push that is refused stores nothing.
    pub fn push(&mut self, name: &StoreName, push: &Push, limits: Limits) -> Result<Pushed> {
        let known = self.stores.get(name);
        let producer =
            (push.producer.as_ref()).map(|stamp| (stamp, (name.clone(), stamp.id.clone())));
        let latest = producer.as_ref().and_then(|(_, producer)| {
            (self.new_marks.get(producer)).or_else(|| self.old_marks.get(producer))
        });
        let admission = push.admit(name, known.map(|store| &store.state), latest, self.now);
        if known.is_some() && matches!(admission, Ok(Admission::Repeat(_)) | Err(_)) {
            // Either answer tells a retry that its first attempt is stored, which may have committed
            // here without reaching a synchronous standby. Only a commit that writes waits for that.
            self.changed.insert(name.clone());
        }
        let begun = match admission? {
            Admission::Repeat(pushed) => return Ok(pushed),
            Admission::Begin(state) => Some(state),
            Admission::Append => None,
        };
        limits.check_room(self.buffered, push.plain_bytes())?;
        let new_producer = push.producer.as_ref().filter(|_| latest.is_none());
        if let (Some(stamp), Some(store)) = (new_producer, known) {
            stamp.check_room(store.producers as usize)?;
        }

        if let Some(state) = begun {
            self.stores.insert(name.clone(), Store::new(state));
        }
        let store = (self.stores.get_mut(name)).ok_or_else(|| StoreState::not_found(name))?;
        self.changed.insert(name.clone());
        let mut pushed = Pushed::new(store.state.generation, store.state.count, push.count());
        if let Some((stamp, producer)) = producer {
            store.producers += u64::from(new_producer.is_some());
            (self.new_marks).insert(producer, stamp.mark(pushed.offset, self.now));
        }
        if pushed.count == 0 {
            return Ok(pushed);
        }

        let chunks = self.open_chunks.entry(name.clone()).or_default();
        let mut offset = pushed.offset;
        for block in &push.blocks {
            let range = OffsetRange::starting_at(offset, block.count);
            Chunk::add(
                chunks,
                ObjectKey::new(name.clone(), pushed.generation, range),
                block,
            );
            offset = range.end;
        }
        store.append(push, self.now);
        self.buffered += push.plain_bytes();
        pushed.sealed = limits.batch_is_full(store.open.plain_bytes, store.open.pushes);
        if pushed.sealed {
            self.sealed.extend(store.seal());
            self.sealed_chunks.append(chunks);
        }
        Ok(pushed)
    }

    pub fn changed(&self) -> Vec<&Store> {
        let changed = self.changed.iter();
        changed.filter_map(|name| self.stores.get(name)).collect()
    }

    /// At most one statement for each table.
    pub async fn take_writes(&mut self) -> Result<Vec<Statement>> {
        let mut chunks = std::mem::take(&mut self.sealed_chunks);
        chunks.extend(
            std::mem::take(&mut self.open_chunks)
                .into_values()
                .flatten(),
        );
        let mut writes = Vec::new();
        if !chunks.is_empty() {
            writes.push(chunks::insert(chunks, self.now).await?);
        }
        if !self.changed.is_empty() {
            writes.push(stores::save(&self.changed())?);
        }
        if !self.sealed.is_empty() {
            writes.push(batches::insert(&self.sealed)?);
        }
        if !self.new_marks.is_empty() {
            writes.push(producers::save(&self.new_marks));
        }
        Ok(writes)
    }
}
