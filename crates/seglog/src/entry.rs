//! What a log holds.

use std::{fmt, ops::RangeInclusive};

use crate::{Error, Result};

/// An entry's sequence number. Numbers start at 1 and rise, and may have gaps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Seq(u64);

impl Seq {
    /// The lowest number that an entry can have.
    pub const FIRST: Self = Self(1);
    /// A number above every entry's.
    pub const MAX: Self = Self(u64::MAX);
    /// The range that holds every entry.
    pub const ALL: RangeInclusive<Self> = Self::FIRST..=Self::MAX;

    /// Wraps a number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// The plain number.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The number after this one; [`Seq::MAX`] stays as it is.
    #[must_use]
    pub const fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(crate) const fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What an entry does to its key.
///
/// These three are all that there will be, so a `match` needs no other arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::exhaustive_enums, reason = "a state must apply every entry")]
pub enum Op {
    /// Supersedes all that came before under the key, with a value.
    Put,
    /// Supersedes all that came before under the key, with nothing.
    Delete,
    /// Adds to what is under the key.
    Append,
}

/// An entry that a log lends to its reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry<'a> {
    /// Its place in the log.
    pub seq: Seq,
    /// Milliseconds since the Unix epoch. Timestamps need not rise.
    pub timestamp: u64,
    /// What it does to its key.
    pub op: Op,
    /// Any bytes.
    pub key: &'a [u8],
    /// Any bytes; empty for a delete.
    pub value: &'a [u8],
}

impl<'a> Entry<'a> {
    /// An entry from its parts, for a log of your own.
    pub fn new(seq: Seq, timestamp: u64, op: Op, key: &'a [u8], value: &'a [u8]) -> Self {
        Self {
            seq,
            timestamp,
            op,
            key,
            value,
        }
    }
}

/// A copy of an [`Entry`] that can be kept. `OwnedEntry::from` makes it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OwnedEntry {
    /// Its place in the log.
    pub seq: Seq,
    /// Milliseconds since the Unix epoch.
    pub timestamp: u64,
    /// What it does to its key.
    pub op: Op,
    /// Any bytes.
    pub key: Vec<u8>,
    /// Any bytes; empty for a delete.
    pub value: Vec<u8>,
}

impl OwnedEntry {
    /// Lends this entry.
    pub fn as_entry(&self) -> Entry<'_> {
        Entry {
            seq: self.seq,
            timestamp: self.timestamp,
            op: self.op,
            key: &self.key,
            value: &self.value,
        }
    }
}

impl From<Entry<'_>> for OwnedEntry {
    fn from(entry: Entry<'_>) -> Self {
        Self {
            seq: entry.seq,
            timestamp: entry.timestamp,
            op: entry.op,
            key: entry.key.to_vec(),
            value: entry.value.to_vec(),
        }
    }
}

/// An entry to be written. The log gives it the number and timestamp that it lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NewEntry<'a> {
    /// The caller's sequence number, if it chose one.
    pub seq: Option<Seq>,
    /// The caller's timestamp, if it chose one.
    pub timestamp: Option<u64>,
    /// What it does to its key.
    pub op: Op,
    /// Any bytes.
    pub key: &'a [u8],
    /// Any bytes; empty for a delete.
    pub value: &'a [u8],
}

impl<'a> NewEntry<'a> {
    /// An entry that makes `value` all there is under `key`.
    pub fn put(key: &'a [u8], value: &'a [u8]) -> Self {
        Self::new(Op::Put, key, value)
    }

    /// An entry that adds `value` to what is under `key`.
    pub fn append(key: &'a [u8], value: &'a [u8]) -> Self {
        Self::new(Op::Append, key, value)
    }

    /// An entry that leaves nothing under `key`.
    pub fn delete(key: &'a [u8]) -> Self {
        Self::new(Op::Delete, key, &[])
    }

    /// An entry of any kind. A log refuses a delete whose `value` is not empty.
    pub fn new(op: Op, key: &'a [u8], value: &'a [u8]) -> Self {
        Self {
            seq: None,
            timestamp: None,
            op,
            key,
            value,
        }
    }

    /// Chooses the sequence number. It must be above that of every entry before it.
    #[must_use]
    pub fn with_seq(mut self, seq: Seq) -> Self {
        self.seq = Some(seq);
        self
    }

    /// Chooses the timestamp, in milliseconds since the Unix epoch.
    #[must_use]
    pub fn with_timestamp(mut self, timestamp: u64) -> Self {
        self.timestamp = Some(timestamp);
        self
    }

    /// The entry that this becomes in a log whose next number is `next` and whose clock says `now`.
    pub fn resolve(&self, next: Seq, now: u64) -> Entry<'a> {
        Entry {
            seq: self.seq.unwrap_or(next),
            timestamp: self.timestamp.unwrap_or(now),
            op: self.op,
            key: self.key,
            value: self.value,
        }
    }
}

impl<'a> From<Entry<'a>> for NewEntry<'a> {
    fn from(entry: Entry<'a>) -> Self {
        Self::new(entry.op, entry.key, entry.value)
            .with_seq(entry.seq)
            .with_timestamp(entry.timestamp)
    }
}

/// The entries that `batch` becomes: one without a number follows the one before it, or gets `next`.
pub(crate) fn resolve<'a>(
    batch: &[NewEntry<'a>],
    mut next: Seq,
    now: u64,
) -> impl Iterator<Item = Entry<'a>> {
    batch.iter().map(move |new| {
        let entry = new.resolve(next, now);
        next = entry.seq.next();
        entry
    })
}

/// Checks that `batch`, resolved from `next`, rises from `lowest`. Returns the number after its last.
pub(crate) fn check_batch(batch: &[NewEntry<'_>], next: Seq, mut lowest: Seq) -> Result<Seq> {
    for Entry { seq, op, value, .. } in resolve(batch, next, 0) {
        if seq < lowest {
            return Err(Error::invalid(format!(
                "sequence number {seq} is too low: numbers must rise, so use {lowest} or more"
            )));
        }
        if seq == Seq::MAX {
            return Err(Error::invalid(format!(
                "sequence number {seq} is too high: the highest is {}",
                seq.previous()
            )));
        }
        if op == Op::Delete && !value.is_empty() {
            return Err(Error::invalid("a delete cannot carry a value"));
        }
        lowest = seq.next();
    }
    Ok(lowest)
}
