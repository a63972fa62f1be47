//! The values in the buffer's log. `docs/internals/storage-format.md` describes the same.

use std::collections::BTreeMap;

use bucketlog_seglog::{Entry, Seq};
use bucketlog_types::{
    Block, Codec, CursorName, FieldSet, Generation, Offset, Result, StoreName, Timestamp, logged,
};
use serde::{Deserialize, Serialize};

use crate::{Cleanup, CursorSet, Inherited, ProducerMark, StoreState, Writer};

pub(super) const LOG_NAME: &str = "buffer";

/// An entry's value. The bytes of a push's blocks follow it.
#[derive(Serialize, Deserialize)]
pub(super) enum Value {
    Writer(Writer),
    Store(Header),
    Push(PushHeader),
    Seal(Seal),
    Producer(ProducerMark),
    Cursors(Cursors),
    ClosedStore(Header),
}

impl logged::Versioned for Value {
    const LATEST: u8 = 2;

    fn version(&self) -> u8 {
        match self {
            Self::Writer(_)
            | Self::Store(_)
            | Self::Push(_)
            | Self::Seal(_)
            | Self::Producer(_) => 1,
            Self::Cursors(_) | Self::ClosedStore(_) => 2,
        }
    }
}

impl Value {
    /// Decodes an entry, and gives the bytes after its value too. Sizes and offsets are checked here, so
    /// that nothing later overflows, allocates or deletes by impossible ones.
    pub fn of<'a>(entry: &Entry<'a>) -> Result<(Self, &'a [u8])> {
        match logged::decode(LOG_NAME, entry)? {
            (Self::Push(push), blocks) if !push.is_possible(blocks.len()) => Err(logged::damaged(
                LOG_NAME,
                entry,
                "its blocks have impossible sizes",
            )),
            (Self::Store(header) | Self::ClosedStore(header), _) if !header.is_possible() => {
                Err(logged::damaged(
                    LOG_NAME,
                    entry,
                    "its offsets or generations are out of order",
                ))
            }
            decoded => Ok(decoded),
        }
    }
}

/// A store's state, less the count, which follows from its batches, and `closed`, which its [`Value`] tells.
#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    generation: Generation,
    deleted: bool,
    inherited: Vec<Inherited>,
    first_offset: Offset,
    emptied: Offset,
    created_at: Timestamp,
    pushed_at: Timestamp,
    cleanup: Option<Cleanup>,
}

impl Header {
    pub fn of(state: &StoreState) -> Self {
        // Named in full, so that a new field cannot be forgotten here.
        let StoreState {
            name: _,
            generation,
            deleted,
            inherited,
            first_offset,
            emptied,
            count: _,
            created_at,
            pushed_at,
            cleanup,
            closed: _,
        } = state.clone();
        Self {
            generation,
            deleted,
            inherited,
            first_offset,
            emptied,
            created_at,
            pushed_at,
            cleanup,
        }
    }

    fn is_possible(&self) -> bool {
        let inherited = self
            .inherited
            .iter()
            .map(|earlier| (earlier.generation, earlier.cut_off));
        let lineage = inherited.chain([(self.generation, self.emptied)]);
        self.first_offset <= self.emptied && lineage.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1)
    }

    pub fn into_state(self, name: StoreName, closed: bool) -> StoreState {
        StoreState {
            name,
            generation: self.generation,
            deleted: self.deleted,
            inherited: self.inherited,
            first_offset: self.first_offset,
            emptied: self.emptied,
            count: self.emptied,
            created_at: self.created_at,
            pushed_at: self.pushed_at,
            cleanup: self.cleanup,
            closed,
        }
    }
}

/// A [`CursorSet`], in a type of its own, so that the public one can grow.
#[derive(Serialize, Deserialize)]
pub(super) struct Cursors {
    generation: Generation,
    revision: u64,
    unpublished_since: Option<Timestamp>,
    offsets: BTreeMap<CursorName, Offset>,
}

impl Cursors {
    pub fn of(set: &CursorSet) -> Self {
        Self {
            generation: set.generation,
            revision: set.revision,
            unpublished_since: set.unpublished_since,
            offsets: set.offsets.clone(),
        }
    }

    pub fn into_set(self) -> CursorSet {
        CursorSet {
            generation: self.generation,
            revision: self.revision,
            unpublished_since: self.unpublished_since,
            offsets: self.offsets,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct PushHeader {
    pub offset: Offset,
    pub pushed_at: Timestamp,
    /// Only the names that the batch had not seen.
    pub new_fields: FieldSet,
    pub blocks: Vec<BlockHeader>,
}

impl PushHeader {
    pub fn is_possible(&self, stored_bytes: usize) -> bool {
        let stored = self
            .blocks
            .iter()
            .map(|block| block.stored_bytes)
            .fold(0, usize::saturating_add);
        stored == stored_bytes
            && self.plain_bytes() <= u32::MAX.into()
            && self.offset + self.count() < Offset::MAX
            && self
                .blocks
                .iter()
                .all(|block| (1..=block.plain_bytes).contains(&block.count))
    }

    pub fn count(&self) -> u64 {
        self.blocks
            .iter()
            .map(|block| block.count)
            .fold(0, u64::saturating_add)
    }

    pub fn plain_bytes(&self) -> u64 {
        self.blocks
            .iter()
            .map(|block| block.plain_bytes)
            .fold(0, u64::saturating_add)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct BlockHeader {
    pub codec: Option<Codec>,
    pub count: u64,
    pub plain_bytes: u64,
    pub stored_bytes: usize,
}

impl From<&Block> for BlockHeader {
    fn from(block: &Block) -> Self {
        Self {
            codec: block.codec,
            count: block.count,
            plain_bytes: block.plain_bytes,
            stored_bytes: block.bytes.len(),
        }
    }
}

/// Where a push is in the log and in its store.
#[derive(Clone, Copy)]
pub(super) struct PushPlace {
    pub seq: Seq,
    pub offset: Offset,
}

/// Lists a batch's pushes, so that memory need not. Each pair of sequence number and offset is a
/// step from the pair before, which keeps it to a few bytes.
///
/// The push that fills a batch is written together with the seal, before its number is known. It is
/// not listed: it is the entry just before the seal.
#[derive(Serialize, Deserialize)]
pub(super) struct Seal {
    steps: Vec<(u64, u64)>,
    filled_at: Option<Offset>,
}

impl Seal {
    pub fn new(pushes: &[PushPlace], filled_at: Option<Offset>) -> Self {
        let mut before = (0, Offset::ZERO);
        let steps = pushes.iter().map(|push| {
            let step = (push.seq.get() - before.0, push.offset - before.1);
            before = (push.seq.get(), push.offset);
            step
        });
        Self {
            steps: steps.collect(),
            filled_at,
        }
    }

    /// The batch's pushes, given the seal's own sequence number.
    pub fn pushes(&self, seal: Seq) -> Vec<PushPlace> {
        let listed = self
            .steps
            .iter()
            .scan((0_u64, Offset::ZERO), |at, &(seqs, records)| {
                *at = (at.0.saturating_add(seqs), at.1 + records);
                Some(PushPlace {
                    seq: Seq::new(at.0),
                    offset: at.1,
                })
            });
        let filling = self.filled_at.map(|offset| PushPlace {
            seq: Seq::new(seal.get().saturating_sub(1)),
            offset,
        });
        listed.chain(filling).collect()
    }
}
