//! Puts together the entries of one write to the buffer's log.

use bucketlog_seglog::{NewEntry, Op};
use bucketlog_types::{Block, Offset, Result, StoreName, logged};

use super::{
    key::{WRITER_KEY, batch_key, cursors_key, producer_key, store_key},
    value::{Cursors, Header, Value},
};
use crate::{CursorSet, ProducerMark, StoreState, Writer};

/// Entries that are written together or not at all.
#[derive(Default)]
pub(super) struct Entries(Vec<(Op, String, Vec<u8>)>);

impl Entries {
    pub fn len(&self) -> u64 {
        self.0.len() as u64
    }

    pub fn borrowed(&self) -> Vec<NewEntry<'_>> {
        let entries = self.0.iter();
        entries
            .map(|(op, key, value)| NewEntry::new(*op, key.as_bytes(), value))
            .collect()
    }

    /// The size of the puts and deletes, each of which makes an older entry of about its size useless.
    pub fn superseding_bytes(&self) -> u64 {
        let superseding = self.0.iter().filter(|(op, ..)| *op != Op::Append);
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
        self.add(
            Op::Put,
            store_key(&state.name),
            &Value::Store(Header::of(state)),
            &[],
        )
    }

    /// Adds a push or a seal to the batch that begins at `start`.
    pub fn append_to_batch(
        &mut self,
        state: &StoreState,
        start: Offset,
        value: &Value,
        blocks: &[Block],
    ) -> Result<()> {
        self.add(Op::Append, batch_key(state, start), value, blocks)
    }

    pub fn delete_batch(&mut self, state: &StoreState, start: Offset) {
        self.0
            .push((Op::Delete, batch_key(state, start), Vec::new()));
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
        self.0
            .push((Op::Delete, producer_key(store, id), Vec::new()));
    }

    pub fn put_cursors(&mut self, store: &StoreName, set: &CursorSet) -> Result<()> {
        let value = Value::Cursors(Cursors::of(set));
        self.add(Op::Put, cursors_key(store), &value, &[])
    }

    fn add(&mut self, op: Op, key: String, value: &Value, blocks: &[Block]) -> Result<()> {
        let mut bytes = logged::encode(
            value,
            blocks.iter().map(|block| block.bytes.len() + 16).sum(),
        )?;
        blocks
            .iter()
            .for_each(|block| bytes.extend_from_slice(&block.bytes));
        self.0.push((op, key, bytes));
        Ok(())
    }
}
