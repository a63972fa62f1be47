//! Every change to the buffer. Each one submits its entries to the log and only then alters the
//! ledger, so a change that is refused leaves no trace.

use bucketlog_seglog::{Commit, Seq, TransactionLog};
use bucketlog_types::{Error, ErrorKind, FieldSet, ObjectKey, Result, StoreName, Timestamp};

use super::{
    entries::Entries,
    ledger::{Ledger, Store},
    value::{BlockHeader, PushHeader, Seal, Value},
};
use crate::{Admission, Claim, Limits, Push, Pushed, StoreState};

/// The ledger and the log, for the length of one change.
pub(super) struct Change<'a> {
    pub ledger: &'a mut Ledger,
    log: &'a dyn TransactionLog,
    /// What became of the entries, if there were any.
    pub submitted: Option<bucketlog_seglog::Result<Commit>>,
}

impl<'a> Change<'a> {
    pub fn new(ledger: &'a mut Ledger, log: &'a dyn TransactionLog) -> Self {
        Self {
            ledger,
            log,
            submitted: None,
        }
    }

    /// Gives the first entry's sequence number. The others follow it.
    fn submit(&mut self, entries: &Entries) -> Result<Seq> {
        let submitted = self.submitted.insert(self.log.submit(&entries.borrowed()));
        let first = submitted.as_ref().map_err(Clone::clone)?.first_seq();
        self.ledger.garbage_bytes += entries.superseding_bytes();
        Ok(first)
    }

    pub fn push(
        &mut self,
        name: &StoreName,
        push: &Push,
        limits: Limits,
        now: Timestamp,
    ) -> Result<Pushed> {
        let known = self.ledger.stores.get(name);
        let latest = known
            .zip(push.producer.as_ref())
            .and_then(|(store, stamp)| store.producers.get(&stamp.id));
        let begun = match push.admit(name, known.map(|store| &store.state), latest, now)? {
            Admission::Repeat(answer) => return Ok(answer),
            Admission::Begin(state) => Some(Store::new(state)),
            Admission::Append => None,
        };
        let store = begun
            .as_ref()
            .or(known)
            .ok_or_else(|| StoreState::not_found(name))?;
        store.check_is_whole()?;
        let (state, open) = (&store.state, store.open.as_ref());
        limits.check_room(self.ledger.plain_bytes, push.plain_bytes())?;

        let mut pushed = Pushed::new(state.generation, state.count, push.count());
        let mut entries = Entries::default();
        if begun.is_some() {
            entries.put_store(state)?;
        }
        if let Some(stamp) = &push.producer {
            stamp.check_room(if latest.is_some() {
                0
            } else {
                store.producers.len()
            })?;
            entries.put_producer(name, &stamp.id, stamp.mark(pushed.offset, now))?;
        }
        let entries_before_push = entries.len();
        let value = Value::Push(PushHeader {
            offset: pushed.offset,
            pushed_at: now,
            new_fields: open.map_or_else(
                || push.fields.clone(),
                |batch| push.fields.beyond(&batch.fields),
            ),
            blocks: push.blocks.iter().map(BlockHeader::from).collect(),
        });
        let stored_bytes = push.blocks.iter().map(|block| block.bytes.len()).sum();
        if matches!(&value, Value::Push(header) if !header.is_possible(stored_bytes)) {
            let message = "a push holds less than 4 GiB, in blocks that are not empty";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        if pushed.count > 0 {
            let (start, bytes, earlier) = open.map_or((pushed.offset, 0, &[][..]), |batch| {
                (
                    batch.totals.range.start,
                    batch.totals.plain_bytes,
                    &batch.pushes,
                )
            });
            entries.append_to_batch(state, start, &value, &push.blocks)?;
            pushed.sealed =
                limits.batch_is_full(bytes + push.plain_bytes(), earlier.len() as u64 + 1);
            if pushed.sealed {
                entries.append_to_batch(
                    state,
                    start,
                    &Value::Seal(Seal::new(earlier, Some(pushed.offset))),
                    &[],
                )?;
            }
        }
        if entries.len() == 0 {
            return Ok(pushed);
        }

        let push_seq = self.submit(&entries)?.get() + entries_before_push;
        self.ledger.plain_bytes += push.plain_bytes();
        self.ledger
            .stores
            .extend(begun.map(|store| (name.clone(), store)));
        let store = self.store_mut(name)?;
        if let Some(stamp) = &push.producer {
            store
                .producers
                .insert(stamp.id.clone(), stamp.mark(pushed.offset, now));
        }
        if let (Value::Push(header), 1..) = (&value, pushed.count) {
            store.note_push(Seq::new(push_seq), header);
        }
        if pushed.sealed {
            store.note_seal(Seq::new(push_seq + 1));
        }
        Ok(pushed)
    }

    pub fn seal(&mut self, name: &StoreName) -> Result<Option<ObjectKey>> {
        let Some(
            store @ Store {
                open: Some(batch), ..
            },
        ) = self.ledger.stores.get(name)
        else {
            return Ok(None);
        };
        store.check_is_whole()?;
        let key = store.key(batch.totals.range);
        let mut entries = Entries::default();
        entries.append_to_batch(
            &store.state,
            key.range.start,
            &Value::Seal(Seal::new(&batch.pushes, None)),
            &[],
        )?;
        let seq = self.submit(&entries)?;
        self.store_mut(name)?.note_seal(seq);
        Ok(Some(key))
    }

    pub fn empty(&mut self, batch: &ObjectKey) -> Result<()> {
        let Some(store) = self.ledger.stores.get(&batch.store) else {
            return Ok(());
        };
        if !store.state.may_empty(
            batch,
            store.prepared().next().map(|oldest| oldest.key).as_ref(),
        )? {
            return Ok(());
        }
        let state = StoreState {
            emptied: batch.range.end,
            ..store.state.clone()
        };
        let mut entries = Entries::default();
        entries.put_store(&state)?;
        entries.delete_batch(&state, batch.range.start);
        self.submit(&entries)?;

        let store = self.store_mut(&batch.store)?;
        if state.emptied == state.count {
            store.fields = FieldSet::new();
        }
        store.state = state;
        if let Some(emptied) = store.sealed.pop_front() {
            self.ledger.release(emptied.totals);
        }
        Ok(())
    }

    /// Applies one of [`StoreState`]'s rules. If that ends the generation, its batches and producers go.
    pub fn update(
        &mut self,
        name: &StoreName,
        rule: impl FnOnce(&mut StoreState) -> Result<()>,
    ) -> Result<()> {
        let store = self
            .ledger
            .stores
            .get(name)
            .ok_or_else(|| StoreState::not_found(name))?;
        let mut state = store.state.clone();
        rule(&mut state)?;
        if state == store.state {
            return Ok(());
        }
        let mut entries = Entries::default();
        entries.put_store(&state)?;
        if state.deleted {
            let stranded = store
                .damage
                .iter()
                .flat_map(|damage| damage.batches.iter().copied());
            let starts = store
                .totals()
                .map(|batch| batch.range.start)
                .chain(stranded);
            starts.for_each(|start| entries.delete_batch(&state, start));
            store
                .producers
                .keys()
                .for_each(|id| entries.delete_producer(name, id));
        }
        self.submit(&entries)?;

        let store = self.store_mut(name)?;
        if state.deleted {
            let ended = std::mem::replace(store, Store::new(state));
            ended.totals().for_each(|batch| self.ledger.release(batch));
        } else {
            store.state = state;
        }
        Ok(())
    }

    pub fn set_claim(&mut self, claim: &Claim, stores: &[StoreState]) -> Result<()> {
        let mut writer = self.ledger.writer.clone();
        let stores = if writer.claim.is_none() { stores } else { &[] };
        writer.set_claim(claim)?;
        if writer == self.ledger.writer {
            return Ok(());
        }
        let mut entries = Entries::default();
        entries.put_writer(&writer)?;
        stores
            .iter()
            .try_for_each(|state| entries.put_store(state))?;
        self.submit(&entries)?;
        self.ledger.writer = writer;
        self.ledger.stores.extend(
            stores
                .iter()
                .map(|state| (state.name.clone(), Store::new(state.clone()))),
        );
        Ok(())
    }

    pub fn forget_idle_producers(&mut self, now: Timestamp) -> Result<()> {
        let mut entries = Entries::default();
        for (name, store) in &self.ledger.stores {
            let idle = store
                .producers
                .iter()
                .filter(|(_, mark)| mark.is_expired(now));
            idle.for_each(|(id, _)| entries.delete_producer(name, id));
        }
        if entries.len() > 0 {
            self.submit(&entries)?;
            for store in self.ledger.stores.values_mut() {
                store.producers.retain(|_, mark| !mark.is_expired(now));
            }
        }
        Ok(())
    }

    fn store_mut(&mut self, name: &StoreName) -> Result<&mut Store> {
        self.ledger
            .stores
            .get_mut(name)
            .ok_or_else(|| StoreState::not_found(name))
    }
}
