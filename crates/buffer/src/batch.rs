//! What the buffer tells of its batches.

use bucketlog_types::{Block, FieldSet, ObjectKey, Offset, OffsetRange, Timestamp};

/// A sealed batch that waits to be persisted.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prepared {
    /// Names the batch, and the object that it will become.
    pub key: ObjectKey,
    /// The size of its records as JSON Lines.
    pub plain_bytes: u64,
}

impl Prepared {
    /// A batch from its parts.
    pub fn new(key: ObjectKey, plain_bytes: u64) -> Self {
        Self { key, plain_bytes }
    }
}

/// A block of a push, with its place in the store.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct BufferedBlock {
    /// The offset of its first record.
    pub offset: Offset,
    /// When it was pushed.
    pub pushed_at: Timestamp,
    /// The block, as it was pushed.
    pub block: Block,
}

impl BufferedBlock {
    /// A block from its parts.
    pub fn new(offset: Offset, pushed_at: Timestamp, block: Block) -> Self {
        Self {
            offset,
            pushed_at,
            block,
        }
    }

    /// The offsets of its records.
    pub fn range(&self) -> OffsetRange {
        OffsetRange::starting_at(self.offset, self.block.count)
    }
}

/// Everything in a sealed batch.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// The blocks of its pushes, in order.
    pub blocks: Vec<BufferedBlock>,
    /// The field names of its records, and no others.
    pub fields: FieldSet,
}

impl Contents {
    /// Contents from their parts.
    pub fn new(blocks: Vec<BufferedBlock>, fields: FieldSet) -> Self {
        Self { blocks, fields }
    }
}

/// What waits for the bucket, over all stores.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// The size of the buffered records as JSON Lines.
    pub bytes: u64,
    /// When the oldest of them was pushed.
    pub oldest: Option<Timestamp>,
}

impl Backlog {
    /// A backlog from its parts.
    pub fn new(bytes: u64, oldest: Option<Timestamp>) -> Self {
        Self { bytes, oldest }
    }
}
