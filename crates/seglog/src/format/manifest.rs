//! The manifest: the one file that says which segments make up the log.

use super::{
    Decoded, Flaw, PREAMBLE_LEN, append_checksum,
    bytes::{Input, put_varint},
    check_preamble, preamble,
    segment::{Extent, HEADER_LEN},
    strip_checksum,
};
use crate::{Horizon, Seq};

const MAGIC: &[u8; 8] = b"seglogMF";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Manifest {
    /// No listed segment has ever had a higher id.
    pub last_id: u64,
    /// The highest number committed so far. The active segment may hold higher ones.
    pub last_committed: Seq,
    /// The highest number given out so far, which failed writes take above `last_committed`.
    pub last_assigned: Seq,
    /// Entries below this number are dropped, even where a segment still holds them.
    pub start: Seq,
    pub horizon: Horizon,
    pub active: Option<ActiveMark>,
    /// In the order of their entries; none is empty.
    pub sealed: Vec<Extent>,
}

/// The segment that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveMark {
    pub id: u64,
    /// At least this much of it is synced. After a clean close, that is all of it.
    pub synced: u64,
}

impl Manifest {
    pub fn ids(&self) -> impl Iterator<Item = u64> {
        let sealed = self.sealed.iter().map(|extent| extent.id);
        sealed.chain(self.active.map(|mark| mark.id))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = preamble(MAGIC);
        let mut put = |fields: &[u64]| fields.iter().for_each(|&f| put_varint(&mut out, f));
        let (active_id, synced) = self.active.map_or((0, 0), |mark| (mark.id, mark.synced));
        put(&[self.last_id, self.last_committed.get()]);
        put(&[self.last_assigned.get(), self.start.get()]);
        put(&[self.horizon.through.get(), active_id, synced]);
        for extent in &self.sealed {
            put(&[extent.id, extent.len, extent.entries]);
            put(&[extent.first.get(), extent.last.get(), extent.digest.into()]);
        }
        append_checksum(&mut out);
        out
    }

    pub fn decode(bytes: &[u8]) -> Decoded<Self> {
        check_preamble(bytes, MAGIC)?;
        let mut input = Input::new(strip_checksum(bytes)?);
        input.take(PREAMBLE_LEN)?;
        let mut manifest = Self {
            last_id: input.varint()?,
            last_committed: Seq::new(input.varint()?),
            last_assigned: Seq::new(input.varint()?),
            start: Seq::new(input.varint()?),
            horizon: Horizon {
                through: Seq::new(input.varint()?),
                changes: 0,
            },
            active: Some(ActiveMark {
                id: input.varint()?,
                synced: input.varint()?,
            })
            .filter(|mark| mark.id != 0),
            sealed: Vec::new(),
        };
        while !input.rest().is_empty() {
            manifest.sealed.push(Extent {
                id: input.varint()?,
                len: input.varint()?,
                entries: input.varint()?,
                first: Seq::new(input.varint()?),
                last: Seq::new(input.varint()?),
                digest: input.varint()? as u32,
            });
        }
        if !manifest.is_consistent() {
            return Err(Flaw::Damaged("its list of segments contradicts itself"));
        }
        Ok(manifest)
    }

    fn is_consistent(&self) -> bool {
        let sound = |extent: &Extent| extent.len > HEADER_LEN && extent.first <= extent.last;
        self.sealed.iter().all(sound)
            && self.sealed.is_sorted_by(|a, b| a.last < b.first)
            && self.active.is_none_or(|mark| mark.synced >= HEADER_LEN)
            && self.ids().all(|id| id <= self.last_id)
    }
}
