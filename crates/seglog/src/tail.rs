//! The end of a large value, which a log may keep hold of and need not copy.

use bytes::Bytes;

use crate::{Error, NewEntry, Op, Result};

/// Bytes that one entry of a batch goes on with, for
/// [`submit_with_tail`](crate::TransactionLog::submit_with_tail).
#[derive(Clone, Debug)]
pub struct Tail {
    pub(crate) index: usize,
    pub(crate) parts: Vec<Bytes>,
    pub(crate) len: usize,
}

impl Tail {
    /// The value of the batch's entry at `index` is followed by `parts`, end to end.
    pub fn new(index: usize, parts: impl IntoIterator<Item = Bytes>) -> Self {
        let parts = Vec::from_iter(parts);
        let len = parts.iter().map(Bytes::len).fold(0, usize::saturating_add);
        Self { index, parts, len }
    }

    /// The entry of `batch` that this belongs to.
    pub(crate) fn entry<'a>(&self, batch: &[NewEntry<'a>]) -> Result<NewEntry<'a>> {
        let Some(entry) = batch.get(self.index) else {
            let message = format!(
                "the batch has no entry at index {} for its tail",
                self.index
            );
            return Err(Error::invalid(message));
        };
        if entry.op == Op::Delete && self.len > 0 {
            return Err(Error::invalid("a delete cannot carry a value"));
        }
        Ok(*entry)
    }

    /// Gives `submit` the batch with a copy of this in its value.
    pub(crate) fn copied_into<T>(
        &self,
        batch: &[NewEntry<'_>],
        submit: impl FnOnce(&[NewEntry<'_>]) -> Result<T>,
    ) -> Result<T> {
        let head = self.entry(batch)?.value;
        let mut value = Vec::with_capacity(head.len() + self.len);
        value.extend_from_slice(head);
        (self.parts.iter()).for_each(|part| value.extend_from_slice(part));
        let mut batch = batch.to_vec();
        batch[self.index].value = &value;
        submit(&batch)
    }
}
