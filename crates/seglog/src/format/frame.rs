//! A frame: some entries of one batch, under checksums that are tied to where they lie.
//!
//! Frames are encoded when a batch is submitted, and stamped once their place is known.

use std::ops::Range;

use super::{Decoded, Flaw, bytes::Input, entry::Context};
use crate::{Entry, Tail};

pub const HEADER_LEN: usize = 24;
/// Not valid in UTF-8, so text in a value never looks like a frame.
pub const MAGIC: [u8; 2] = [0xf7, 0xb1];
/// A frame ends with the entry that takes it to this size, which bounds what a short read checks.
const TARGET_LEN: usize = 8 << 10;
/// Tails are gathered into writes of this size, which stay in the processor's cache.
const CHUNK_BYTES: usize = 256 << 10;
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
    /// All but the tails.
    bytes: Vec<u8>,
    /// Each with the place in `bytes` of the frame that it ends.
    tails: Vec<(usize, Tail)>,
    tail_bytes: usize,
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
        self.encode(entry, 0);
    }

    /// Like `push`, for an entry whose value goes on with `tail`. A long one is not copied.
    pub fn push_with_tail(&mut self, entry: Entry<'_>, tail: Tail) {
        let frame = self.encode(entry, tail.len);
        // Only a tail that fills a frame is sure to be the last thing in it.
        if tail.len < TARGET_LEN {
            (tail.parts.iter()).for_each(|part| self.bytes.extend_from_slice(part));
        } else {
            self.tail_bytes += tail.len;
            self.tails.push((frame, tail));
        }
    }

    /// Gives the place of the entry's frame.
    #[inline]
    fn encode(&mut self, entry: Entry<'_>, tail_len: usize) -> usize {
        if self.frame_is_full() {
            self.end_frame(0);
        }
        let frame = *self.open.get_or_insert_with(|| {
            self.bytes.extend_from_slice(&[0; HEADER_LEN]);
            self.context = Context::default();
            self.bytes.len() - HEADER_LEN
        });
        self.context.encode(entry, tail_len, &mut self.bytes);
        frame
    }

    #[inline]
    pub fn frame_is_full(&self) -> bool {
        self.open
            .is_some_and(|start| self.frame_len(start) >= TARGET_LEN)
    }

    /// The length of the last frame, which begins at `start`.
    #[inline]
    fn frame_len(&self, start: usize) -> usize {
        let tail = self.tails.last().filter(|(frame, _)| *frame == start);
        self.bytes.len() - start + tail.map_or(0, |(_, tail)| tail.len)
    }

    pub fn end_batch(&mut self) {
        self.end_frame(ENDS_BATCH);
        self.within_batch = false;
    }

    fn end_frame(&mut self, flags: u8) {
        let Some(start) = self.open.take() else {
            return;
        };
        let payload_len = (self.frame_len(start) - HEADER_LEN) as u32;
        let frame = &mut self.bytes[start..];
        frame[..2].copy_from_slice(&MAGIC);
        frame[2] = flags | if self.within_batch { 0 } else { BEGINS_BATCH };
        frame[4..8].copy_from_slice(&payload_len.to_le_bytes());
        self.within_batch = true;
    }

    /// Fills in the checksums, for writing at `place` of a segment that is synced up to `synced`.
    pub fn stamp(&mut self, mut place: Place, synced: u64) {
        let (mut start, mut tails) = (0, &self.tails[..]);
        while let Some((head, tail)) = next_frame(&self.bytes, &mut start, &mut tails) {
            let frame = &mut self.bytes[head];
            let mut payload = crc32fast::Hasher::new();
            payload.update(&frame[HEADER_LEN..]);
            (tail.iter().flat_map(|tail| &tail.parts)).for_each(|part| payload.update(part));
            frame[8..16].copy_from_slice(&synced.to_le_bytes());
            frame[16..20].copy_from_slice(&payload.finalize().to_le_bytes());
            let checksum = header_checksum(frame, place);
            frame[20..HEADER_LEN].copy_from_slice(&checksum.to_le_bytes());
            place.position += (frame.len() + tail.map_or(0, |tail| tail.len)) as u64;
        }
    }

    /// Each frame up to its tail, and that tail's length.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], usize)> {
        let (mut start, mut tails) = (0, &self.tails[..]);
        std::iter::from_fn(move || {
            let (head, tail) = next_frame(&self.bytes, &mut start, &mut tails)?;
            Some((&self.bytes[head], tail.map_or(0, |tail| tail.len)))
        })
    }

    /// Gives `write` all the bytes, in order: at once, or in chunks if there are tails.
    pub fn write_out<E>(&self, mut write: impl FnMut(&[u8]) -> Result<(), E>) -> Result<(), E> {
        if self.tails.is_empty() {
            return write(&self.bytes);
        }
        let mut chunk = Vec::with_capacity(self.len().min(CHUNK_BYTES));
        let mut add = |mut bytes: &[u8]| {
            while !bytes.is_empty() {
                if chunk.len() == CHUNK_BYTES {
                    write(&chunk)?;
                    chunk.clear();
                }
                let fitting;
                (fitting, bytes) = bytes.split_at(bytes.len().min(CHUNK_BYTES - chunk.len()));
                chunk.extend_from_slice(fitting);
            }
            Ok(())
        };
        let (mut start, mut tails) = (0, &self.tails[..]);
        while let Some((head, tail)) = next_frame(&self.bytes, &mut start, &mut tails) {
            add(&self.bytes[head])?;
            (tail.iter().flat_map(|tail| &tail.parts)).try_for_each(|part| add(part))?;
        }
        write(&chunk)
    }

    pub fn len(&self) -> usize {
        self.bytes.len() + self.tail_bytes
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.tails.clear();
        self.tail_bytes = 0;
    }
}

/// Steps over the frame at `start`. Gives the part of it that is in `bytes`, and its tail.
#[inline]
fn next_frame<'t>(
    bytes: &[u8],
    start: &mut usize,
    tails: &mut &'t [(usize, Tail)],
) -> Option<(Range<usize>, Option<&'t Tail>)> {
    let payload_len = Input::new(bytes.get(*start + 4..)?).u32().ok()?;
    let has_tail = tails.first().is_some_and(|(frame, _)| frame == start);
    let tail = has_tail.then(|| tails.split_off_first()).flatten();
    let tail = tail.map(|(_, tail)| tail);
    let end = *start + HEADER_LEN + payload_len as usize - tail.map_or(0, |tail| tail.len);
    Some((std::mem::replace(start, end)..end, tail))
}

/// Visits the entries of a frame whose checksums hold, each with the bytes that it takes up.
///
/// `frame` may lack its last `tail_len` bytes, and then so does the last entry's value.
#[inline]
pub fn for_each_entry(
    frame: &[u8],
    tail_len: usize,
    mut visit: impl FnMut(Entry<'_>, usize),
) -> Decoded<()> {
    let mut input = Input::new(frame);
    input.take(HEADER_LEN)?;
    let mut context = Context::default();
    while !input.rest().is_empty() {
        let before = input.rest().len();
        let entry = context.decode_without_tail(&mut input, tail_len)?;
        match input.rest().len() {
            0 => visit(entry, before + tail_len),
            after => visit(entry, before - after),
        }
    }
    Ok(())
}
