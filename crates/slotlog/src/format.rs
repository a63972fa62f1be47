//! The bytes of the log's objects. `docs/internals/slotlog.md` describes the same.

use bucketlog_seglog::{Entry, Op, Seq};
use bucketlog_types::{Error, ErrorKind, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::LANES;

const MAGIC: &[u8; 4] = b"BKSL";
const VERSION: u8 = 2;

/// The magic, the version and the checksum, which covers all that follows it.
const CHECKED_FROM: usize = 9;

/// Then come the kind, the epoch, the slot, and one number whose meaning the kind gives.
const HEADER_BYTES: usize = CHECKED_FROM + 1 + 3 * 8;

/// A marker is a header alone, and every other object is longer. So a listing tells them apart.
pub(crate) const MARKER_BYTES: u64 = HEADER_BYTES as u64;

/// A slot's place in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub epoch: u64,
    pub slot: u64,
}

impl Position {
    /// Nobody writes in this epoch: the first writer ends it like any other.
    pub const START: Self = Self { epoch: 0, slot: 0 };

    /// `None` for an epoch's first slot.
    pub fn slot_before(self) -> Option<Self> {
        let slot = self.slot.checked_sub(1)?;
        Some(Self { slot, ..self })
    }

    pub fn later_by(self, slots: u64) -> Self {
        let slot = self.slot.saturating_add(slots);
        Self { slot, ..self }
    }

    pub fn next_epoch(self) -> Self {
        let epoch = self.epoch.saturating_add(1);
        Self { epoch, slot: 0 }
    }
}

/// What an object is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A slot of entries. When it was put, the epoch's slots below `answered` were in the bucket.
    Entries { answered: u64 },
    /// A slot that takes back the entries of the epoch's slots `from` this one on.
    Void { from: u64 },
    /// A marker that ends the epoch. The next one belongs to whoever drew `nonce`.
    Takeover { nonce: u64 },
    /// A marker that ends the log.
    Retired,
    /// All the entries before its position. The `serial` orders those of one position.
    Checkpoint { serial: u64 },
}

/// What a checkpoint keeps of a lane besides its entries.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct LaneHead {
    pub last_seq: u64,
    pub horizon_through: u64,
    pub horizon_changes: u64,
}

/// An entry's lane, op, number and timestamp, and the lengths of the key and value that follow.
type EntryHead = (usize, u8, u64, u64, usize, usize);

const OPS: [Op; 3] = [Op::Put, Op::Delete, Op::Append];

/// An object in the making. It begins with room for its header.
pub(crate) struct Draft(Vec<u8>);

impl Default for Draft {
    fn default() -> Self {
        Self(vec![0; HEADER_BYTES])
    }
}

impl Draft {
    pub fn of_checkpoint(heads: &[LaneHead; LANES], room: usize) -> Self {
        let mut draft = Self::default();
        draft.0.reserve(room);
        draft.add_value(heads);
        draft
    }

    /// The size of what has been added.
    pub fn bytes(&self) -> usize {
        self.0.len() - HEADER_BYTES
    }

    pub fn add(&mut self, lane: usize, entry: Entry<'_>) {
        let op = OPS.iter().take_while(|op| **op != entry.op).count() as u8;
        let (seq, key, value) = (entry.seq.get(), entry.key, entry.value);
        self.add_value::<EntryHead>(&(lane, op, seq, entry.timestamp, key.len(), value.len()));
        self.0.extend_from_slice(key);
        self.0.extend_from_slice(value);
    }

    fn add_value<T: Serialize>(&mut self, numbers: &T) {
        // Numbers always encode, and a `Vec` takes any write.
        postcard::to_io(numbers, &mut self.0).ok();
    }

    pub fn finish(self, kind: Kind, at: Position) -> Bytes {
        let Self(mut bytes) = self;
        let (code, number) = match kind {
            Kind::Entries { answered } => (1, answered),
            Kind::Void { from } => (2, from),
            Kind::Takeover { nonce } => (3, nonce),
            Kind::Retired => (4, 0),
            Kind::Checkpoint { serial } => (5, serial),
        };
        if matches!(kind, Kind::Void { .. }) {
            // It must not have a marker's size.
            bytes.push(0);
        }
        let numbers = [at.epoch, at.slot, number].map(u64::to_le_bytes);
        bytes[CHECKED_FROM] = code;
        bytes[CHECKED_FROM + 1..HEADER_BYTES].copy_from_slice(numbers.as_flattened());
        let checksum = crc32fast::hash(&bytes[CHECKED_FROM..]).to_le_bytes();
        bytes[..CHECKED_FROM].copy_from_slice(&[&MAGIC[..], &[VERSION], &checksum].concat());
        bytes.into()
    }
}

/// An object that has been checked.
pub(crate) struct Object {
    pub kind: Kind,
    body: Bytes,
    address: String,
}

impl Object {
    /// Checks the `bytes` that were read from `address`, whose key names the position `at`.
    pub fn check(address: String, at: Position, bytes: &Bytes) -> Result<Self> {
        let fault = |how| Err(damaged(&address, how));
        match bytes.strip_prefix(MAGIC).and_then(<[u8]>::first) {
            Some(&VERSION) if bytes.len() >= HEADER_BYTES => {}
            Some(&later) if later > VERSION => {
                return Err(Error::unknown_format(address, later.into()));
            }
            _ => return fault("it has no header"),
        }
        let checksum = crc32fast::hash(&bytes[CHECKED_FROM..]).to_le_bytes();
        if !bytes[..CHECKED_FROM].ends_with(&checksum) {
            return fault("its checksum is wrong");
        }
        let (numbers, _) = bytes[CHECKED_FROM + 1..HEADER_BYTES].as_chunks();
        let [epoch, slot, number] = [0, 1, 2].map(|index| u64::from_le_bytes(numbers[index]));
        if at != (Position { epoch, slot }) {
            return fault("it was written under another key");
        }
        let kind = match bytes[CHECKED_FROM] {
            1 => Kind::Entries { answered: number },
            2 => Kind::Void { from: number },
            3 => Kind::Takeover { nonce: number },
            4 => Kind::Retired,
            5 => Kind::Checkpoint { serial: number },
            _ => return fault("it is of no known kind"),
        };
        let body = bytes.slice(HEADER_BYTES..);
        Ok(Self {
            kind,
            body,
            address,
        })
    }

    /// A slot that this process has made, and that needs no check.
    pub fn own(kind: Kind, bytes: &Bytes) -> Self {
        Self {
            kind,
            body: bytes.slice(HEADER_BYTES..),
            address: String::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.body.len() as u64
    }

    /// Takes the beginning off a checkpoint, which leaves its entries.
    pub fn take_heads(&mut self) -> Result<[LaneHead; LANES]> {
        let taken = postcard::take_from_bytes(&self.body);
        let (heads, rest) = taken.map_err(|cause| self.damaged(cause))?;
        self.body = self.body.slice_ref(rest);
        Ok(heads)
    }

    /// Gives `visit` each entry, with its lane.
    pub fn for_each<'a>(&'a self, mut visit: impl FnMut(usize, Entry<'a>)) -> Result<()> {
        let mut rest = &self.body[..];
        while !rest.is_empty() {
            let next = take_entry(&mut rest);
            let (lane, entry) = next.ok_or_else(|| self.damaged("an entry cannot be read"))?;
            visit(lane, entry);
        }
        Ok(())
    }

    pub fn damaged(&self, how: impl std::fmt::Display) -> Error {
        damaged(&self.address, how)
    }
}

fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<(usize, Entry<'a>)> {
    let (lane, op, seq, timestamp, key_bytes, value_bytes);
    ((lane, op, seq, timestamp, key_bytes, value_bytes), *rest) =
        postcard::take_from_bytes::<EntryHead>(rest).ok()?;
    let (key, value) = (rest.split_off(..key_bytes)?, rest.split_off(..value_bytes)?);
    let op = *OPS.get(usize::from(op))?;
    (lane < LANES).then(|| (lane, Entry::new(Seq::new(seq), timestamp, op, key, value)))
}

pub(crate) fn damaged(address: &str, how: impl std::fmt::Display) -> Error {
    let message = format!("the log's object {address} is damaged: {how}; put it back from a copy");
    Error::new(ErrorKind::Damaged, message)
}
