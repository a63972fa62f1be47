//! What the buffer writes to its log. `docs/storage-format.md` describes the same.
//!
//! | Key | Entries |
//! |---|---|
//! | `writer` | A put of the [`Writer`] |
//! | `store/NAME` | A put of the store's [`Header`] |
//! | `batch/NAME/GENERATION/OFFSET` | An append for each push, one for the seal, and a delete that empties it |
//! | `producer/NAME/ID` | A put of its latest [`ProducerMark`], in the same atomic write as the push |

use bucketlog_seglog::{Entry, NewEntry, Op, Seq};
use bucketlog_types::{
    Block, Codec, FieldSet, Generation, Offset, Result, StoreName, Timestamp, logged,
};
use serde::{Deserialize, Serialize};

use crate::{Cleanup, Inherited, ProducerMark, StoreState, Writer};

pub(super) const LOG_NAME: &str = "buffer";

/// An entry's value. The bytes of a push's blocks follow it.
#[derive(Serialize, Deserialize)]
pub(super) enum Value {
    Writer(Writer),
    Store(Header),
    Push(PushHeader),
    Seal(Seal),
    Producer(ProducerMark),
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
            (Self::Store(header), _) if !header.is_possible() => Err(logged::damaged(
                LOG_NAME,
                entry,
                "its offsets or generations are out of order",
            )),
            decoded => Ok(decoded),
        }
    }
}

/// A store's state, less the count, which follows from its batches.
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
    fn is_possible(&self) -> bool {
        let inherited = self
            .inherited
            .iter()
            .map(|earlier| (earlier.generation, earlier.cut_off));
        let lineage = inherited.chain([(self.generation, self.emptied)]);
        self.first_offset <= self.emptied && lineage.is_sorted_by(|a, b| a.0 < b.0 && a.1 <= b.1)
    }

    pub fn into_state(self, name: StoreName) -> StoreState {
        let Self {
            generation,
            deleted,
            inherited,
            first_offset,
            emptied,
            created_at,
            pushed_at,
            cleanup,
        } = self;
        let count = emptied;
        StoreState {
            name,
            generation,
            deleted,
            inherited,
            first_offset,
            emptied,
            count,
            created_at,
            pushed_at,
            cleanup,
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

/// An entry's key, taken apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Writer,
    Store(StoreName),
    Batch(StoreName, Generation, Offset),
    Producer(StoreName, String),
}

impl Key {
    pub fn of(entry: &Entry<'_>) -> Result<Self> {
        Self::parse(entry.key)
            .ok_or_else(|| logged::damaged(LOG_NAME, entry, "its key is not one of a buffer's"))
    }

    fn parse(key: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(key).ok()?.splitn(3, '/');
        Some(match (parts.next()?, parts.next(), parts.next()) {
            ("writer", None, _) => Self::Writer,
            ("store", Some(name), None) => Self::Store(name.parse().ok()?),
            ("producer", Some(name), Some(id)) => Self::Producer(name.parse().ok()?, id.to_owned()),
            ("batch", Some(name), Some(place)) => {
                let (generation, start) = place.split_once('/')?;
                Self::Batch(
                    name.parse().ok()?,
                    Generation::new(generation.parse().ok()?),
                    Offset::new(start.parse().ok()?),
                )
            }
            _ => return None,
        })
    }
}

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
            "writer".to_owned(),
            &Value::Writer(writer.clone()),
            &[],
        )
    }

    pub fn put_store(&mut self, state: &StoreState) -> Result<()> {
        let StoreState {
            name,
            generation,
            deleted,
            inherited,
            first_offset,
            emptied,
            count: _,
            created_at,
            pushed_at,
            cleanup,
        } = state.clone();
        let header = Header {
            generation,
            deleted,
            inherited,
            first_offset,
            emptied,
            created_at,
            pushed_at,
            cleanup,
        };
        self.add(Op::Put, format!("store/{name}"), &Value::Store(header), &[])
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

fn batch_key(state: &StoreState, start: Offset) -> String {
    format!("batch/{}/{}/{start}", state.name, state.generation)
}

fn producer_key(store: &StoreName, id: &str) -> String {
    format!("producer/{store}/{id}")
}
