//! A frame: some entries of one batch, under checksums that are tied to where they lie.
//!
//! Frames are encoded when a batch is submitted, and stamped once their place is known.

use super::{Decoded, Flaw, bytes::Input, entry::Context};
use crate::Entry;

pub const HEADER_LEN: usize = 24;
/// Not valid in UTF-8, so text in a value never looks like a frame.
pub const MAGIC: [u8; 2] = [0xf7, 0xb1];
/// A frame ends with the entry that takes it to this size, which bounds what a short read checks.
const TARGET_LEN: usize = 8 << 10;
const BEGINS_BATCH: u8 = 1;
const ENDS_BATCH: u8 = 2;

/// Where a frame lies.
#[derive(Clone, Copy)]
pub struct Place {
    pub segment: u64,
    pub position: u64,
}

/// A header whose checksum holds, so that its length can be trusted.
#[derive(Clone, Copy, Debug)]
pub struct Header {
    flags: u8,
    payload_len: u32,
    /// How much of the segment had been synced before this frame was written.
    pub synced: u64,
    payload_checksum: u32,
}

impl Header {
    #[inline]
    pub fn decode(bytes: &[u8], place: Place) -> Decoded<Self> {
        let mut input = Input::new(bytes);
        if input.take(MAGIC.len())? != MAGIC {
            return Err(Flaw::Damaged("no frame begins here"));
        }
        let header = Self {
            flags: input.take(2)?[0],
            payload_len: input.u32()?,
            synced: input.u64()?,
            payload_checksum: input.u32()?,
        };
        if input.u32()? != header_checksum(bytes, place) {
            return Err(Flaw::Damaged("a frame's header fails its checksum"));
        }
        Ok(header)
    }

    #[inline]
    pub fn check(&self, payload: &[u8]) -> Decoded<()> {
        if crc32fast::hash(payload) != self.payload_checksum {
            return Err(Flaw::Damaged("a frame's entries fail their checksum"));
        }
        Ok(())
    }

    pub fn frame_len(&self) -> u64 {
        HEADER_LEN as u64 + u64::from(self.payload_len)
    }

    pub fn begins_batch(&self) -> bool {
        self.flags & BEGINS_BATCH != 0
    }

    pub fn ends_batch(&self) -> bool {
        self.flags & ENDS_BATCH != 0
    }
}

#[inline]
fn header_checksum(frame: &[u8], place: Place) -> u32 {
    let mut covered = [0; 16 + HEADER_LEN - 4];
    covered[..8].copy_from_slice(&place.segment.to_le_bytes());
    covered[8..16].copy_from_slice(&place.position.to_le_bytes());
    covered[16..].copy_from_slice(&frame[..HEADER_LEN - 4]);
    crc32fast::hash(&covered)
}

/// The checksum of a stamped or decoded frame's header, which covers all the rest.
pub fn fingerprint(frame: &[u8]) -> &[u8] {
    &frame[HEADER_LEN - 4..HEADER_LEN]
}

/// Whole frames in memory, on their way to a segment.
#[derive(Default)]
pub struct Frames {
    bytes: Vec<u8>,
    /// Where the frame that still takes entries begins.
    open: Option<usize>,
    context: Context,
    within_batch: bool,
}

impl Frames {
    pub fn reserve(&mut self, entry_bytes: usize) {
        let headers = (entry_bytes / TARGET_LEN + 1) * HEADER_LEN;
        self.bytes.reserve(entry_bytes + headers);
    }

    /// Adds `entry` to the batch that is being built. Its number must be above the last one's.
    #[inline]
    pub fn push(&mut self, entry: Entry<'_>) {
        if self.frame_is_full() {
            self.end_frame(0);
        }
        if self.open.is_none() {
            self.open = Some(self.bytes.len());
            self.bytes.extend_from_slice(&[0; HEADER_LEN]);
            self.context = Context::default();
        }
        self.context.encode(entry, &mut self.bytes);
    }

    #[inline]
    pub fn frame_is_full(&self) -> bool {
        self.open
            .is_some_and(|start| self.bytes.len() - start >= TARGET_LEN)
    }

    pub fn end_batch(&mut self) {
        self.end_frame(ENDS_BATCH);
        self.within_batch = false;
    }

    fn end_frame(&mut self, flags: u8) {
        let Some(start) = self.open.take() else {
            return;
        };
        let frame = &mut self.bytes[start..];
        let payload_len = (frame.len() - HEADER_LEN) as u32;
        frame[..2].copy_from_slice(&MAGIC);
        frame[2] = flags | if self.within_batch { 0 } else { BEGINS_BATCH };
        frame[4..8].copy_from_slice(&payload_len.to_le_bytes());
        self.within_batch = true;
    }

    /// Fills in the checksums, for writing at `place` of a segment that is synced up to `synced`.
    pub fn stamp(&mut self, mut place: Place, synced: u64) {
        let mut rest = &mut self.bytes[..];
        while let Some(frame) = leading_len(rest).and_then(|len| rest.split_off_mut(..len)) {
            let payload_checksum = crc32fast::hash(&frame[HEADER_LEN..]);
            frame[8..16].copy_from_slice(&synced.to_le_bytes());
            frame[16..20].copy_from_slice(&payload_checksum.to_le_bytes());
            let checksum = header_checksum(frame, place);
            frame[20..HEADER_LEN].copy_from_slice(&checksum.to_le_bytes());
            place.position += frame.len() as u64;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || rest.split_off(..leading_len(rest)?))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }
}

fn leading_len(frames: &[u8]) -> Option<usize> {
    let payload_len = Input::new(frames.get(4..)?).u32().ok()?;
    Some(HEADER_LEN + payload_len as usize)
}

/// Visits the entries of a frame whose checksums hold, each with the bytes that it takes up.
#[inline]
pub fn for_each_entry(frame: &[u8], mut visit: impl FnMut(Entry<'_>, usize)) -> Decoded<()> {
    let mut input = Input::new(frame);
    input.take(HEADER_LEN)?;
    let mut context = Context::default();
    while !input.rest().is_empty() {
        let before = input.rest().len();
        let entry = context.decode(&mut input)?;
        visit(entry, before - input.rest().len());
    }
    Ok(())
}
