//! Puts together the entries of one write to the buffer's log.

use std::sync::Arc;

use bucketlog_seglog::{Commit, Entry, NewEntry, Op, Seq, Tail, TransactionLog};
use bucketlog_types::{Block, Offset, Result, StoreName, logged};

use super::{
    key::{WRITER_KEY, batch_key, cursors_key, producer_key, store_key},
    value::{Cursors, Header, Value},
};
use crate::{CursorSet, ProducerMark, StoreState, Writer};

/// Copying fewer bytes than this takes about as long as sharing them.
const MIN_TAIL_BYTES: usize = 8 << 10;

/// Entries that are written together or not at all.
#[derive(Default)]
pub(super) struct Entries {
    list: Vec<(Op, Arc<str>, Vec<u8>)>,
    /// The blocks of a large push. Entries are made while the index is held, so these are not copied.
    tail: Option<Tail>,
}

impl Entries {
    pub fn len(&self) -> u64 {
        self.list.len() as u64
    }

    pub fn submit_to(&mut self, log: &dyn TransactionLog) -> bucketlog_seglog::Result<Commit> {
        let entries = self.list.iter();
        let batch = entries.map(|(op, key, value)| NewEntry::new(*op, key.as_bytes(), value));
        let batch = Vec::from_iter(batch);
        match self.tail.take() {
            Some(tail) => log.submit_with_tail(&batch, tail),
            None => log.submit(&batch),
        }
    }

    /// The entries, less their tail, as a log has them that gave the first this number.
    pub fn numbered_from(&self, first: Seq) -> impl Iterator<Item = Entry<'_>> {
        (self.list.iter().zip(first.get()..))
            .map(|((op, key, value), seq)| Entry::new(Seq::new(seq), 0, *op, key.as_bytes(), value))
    }

    /// The size of the puts and deletes, each of which makes an older entry of about its size useless.
    pub fn superseding_bytes(&self) -> u64 {
        let superseding = self.list.iter().filter(|(op, ..)| *op != Op::Append);
        superseding
            .map(|(_, key, value)| (key.len() + value.len()) as u64)
            .sum()
    }

    pub fn put_writer(&mut self, writer: &Writer) -> Result<()> {
        self.add(
            Op::Put,
            WRITER_KEY.to_owned(),
            &Value::Writer(writer.clone()),
            &[],
        )
    }

    pub fn put_store(&mut self, state: &StoreState) -> Result<()> {
        let value = if state.closed {
            Value::ClosedStore(Header::of(state))
        } else {
            Value::Store(Header::of(state))
        };
        self.add(Op::Put, store_key(&state.name), &value, &[])
    }

    /// Adds a push or a seal to the batch that has this key.
    pub fn append_to_batch(
        &mut self,
        key: Arc<str>,
        value: &Value,
        blocks: &[Block],
    ) -> Result<()> {
        self.add(Op::Append, key, value, blocks)
    }

    pub fn delete_batch(&mut self, state: &StoreState, start: Offset) {
        self.list
            .push((Op::Delete, batch_key(state, start).into(), Vec::new()));
    }

    pub fn put_producer(&mut self, store: &StoreName, id: &str, mark: ProducerMark) -> Result<()> {
        self.add(
            Op::Put,
            producer_key(store, id),
            &Value::Producer(mark),
            &[],
        )
    }

    pub fn delete_producer(&mut self, store: &StoreName, id: &str) {
        self.list
            .push((Op::Delete, producer_key(store, id).into(), Vec::new()));
    }

    pub fn put_cursors(&mut self, store: &StoreName, set: &CursorSet) -> Result<()> {
        let value = Value::Cursors(Cursors::of(set));
        self.add(Op::Put, cursors_key(store), &value, &[])
    }

    fn add(
        &mut self,
        op: Op,
        key: impl Into<Arc<str>>,
        value: &Value,
        blocks: &[Block],
    ) -> Result<()> {
        let key = key.into();
        let block_bytes: usize = blocks.iter().map(|block| block.bytes.len()).sum();
        if block_bytes >= MIN_TAIL_BYTES && self.tail.is_none() {
            let parts = blocks.iter().map(|block| block.bytes.clone());
            self.tail = Some(Tail::new(self.list.len(), parts));
            self.list
                .push((op, key, logged::encode(value, 16 * blocks.len())?));
            return Ok(());
        }
        let mut bytes = logged::encode(value, block_bytes + 16 * blocks.len())?;
        blocks
            .iter()
            .for_each(|block| bytes.extend_from_slice(&block.bytes));
        self.list.push((op, key, bytes));
        Ok(())
    }
}
