//! Reading one segment's frames and entries through a buffer.

use std::{ops::Range, sync::Arc};

use super::{
    directory::Handle,
    outline::{Outline, POINT_SPACING},
};
use crate::{
    Entry, Error, Op, Result, Seq,
    format::{
        Flaw,
        bytes::Input,
        entry::Context,
        frame::{self, Header, Place},
        segment,
    },
};

/// Reads start small after a seek, and double up to a size that still fits the processor's cache.
const FIRST_READ: usize = POINT_SPACING as usize + (4 << 10);
const LARGEST_READ: usize = 256 << 10;

pub struct SegmentReader {
    file: Arc<Handle>,
    id: u64,
    end: u64,
    /// Where the next frame begins. After an error, it is where the flawed one does.
    position: u64,
    buffer: Vec<u8>,
    /// The part of the file that is at the start of `buffer`.
    buffered: Range<u64>,
    read_size: usize,
    /// The latest frame, and its entries that are still to come, within `buffer`.
    frame: Range<usize>,
    unread: Range<usize>,
    context: Context,
}

/// An entry that lies in its reader's buffer, until the reader moves on.
#[derive(Clone, Copy)]
pub struct Located {
    pub seq: Seq,
    /// What it takes up in its frame.
    pub bytes: usize,
    timestamp: u64,
    op: Op,
    key_len: usize,
    value_len: usize,
}

impl SegmentReader {
    /// Reads the frames of segment `id` that lie before `end`.
    pub fn new(file: Arc<Handle>, id: u64, end: u64) -> Self {
        Self {
            file,
            id,
            end,
            position: segment::HEADER_LEN,
            buffer: Vec::new(),
            buffered: 0..0,
            read_size: FIRST_READ,
            frame: 0..0,
            unread: 0..0,
            context: Context::default(),
        }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// Goes on from the frame at `position`.
    pub fn seek(&mut self, position: u64) {
        if position > self.buffered.end + POINT_SPACING {
            self.read_size = FIRST_READ;
        }
        (self.position, self.unread) = (position, 0..0);
    }

    /// Reads and checks the next frame.
    pub fn next_frame(&mut self) -> Result<Option<Header>> {
        if self.position >= self.end {
            return Ok(None);
        }
        let (within, place) = (self.fill(frame::HEADER_LEN as u64)?, self.place());
        let header = Header::decode(&self.buffer[within], place).map_err(|f| self.error(f))?;
        let within = self.fill(header.frame_len())?;
        let payload = within.start + frame::HEADER_LEN..within.end;
        let checked = header.check(&self.buffer[payload.clone()]);
        checked.map_err(|flaw| self.error(flaw))?;
        (self.frame, self.unread, self.context) = (within, payload, Context::default());
        self.position += header.frame_len();
        Ok(Some(header))
    }

    /// The latest frame, with its header.
    pub fn frame(&self) -> &[u8] {
        &self.buffer[self.frame.clone()]
    }

    /// Adds the latest frame to `outline`.
    pub fn add_frame_to(&self, outline: &mut Outline) -> Result<()> {
        let added = outline.add(self.frame(), 0);
        added.map_err(|flaw| self.error_in_frame(flaw))
    }

    /// Reads the whole segment.
    pub fn outline(mut self) -> Result<Outline> {
        let mut outline = Outline::new(self.id);
        while self.next_frame()?.is_some() {
            self.add_frame_to(&mut outline)?;
        }
        Ok(outline)
    }

    /// Moves to the next place where a frame's header holds, here or later, and returns that header.
    pub fn find_header(&mut self) -> Result<Option<Header>> {
        while self.position + frame::HEADER_LEN as u64 <= self.end {
            let start = self.fill(frame::HEADER_LEN as u64)?.start;
            let bytes = &self.buffer[start..(self.buffered.end - self.buffered.start) as usize];
            if let Ok(header) = Header::decode(bytes, self.place()) {
                return Ok(Some(header));
            }
            let next = bytes[1..].iter().position(|&byte| byte == frame::MAGIC[0]);
            self.position += next.map_or(bytes.len(), |distance| distance + 1) as u64;
        }
        Ok(None)
    }

    #[inline(always)]
    pub fn next_entry(&mut self) -> Result<Option<Located>> {
        while self.unread.is_empty() {
            if self.next_frame()?.is_none() {
                return Ok(None);
            }
        }
        let mut input = Input::new(&self.buffer[self.unread.clone()]);
        let decoded = self.context.decode(&mut input);
        let entry = decoded.map_err(|flaw| self.error_in_frame(flaw))?;
        let bytes = self.unread.len() - input.rest().len();
        self.unread.start += bytes;
        Ok(Some(Located {
            seq: entry.seq,
            bytes,
            timestamp: entry.timestamp,
            op: entry.op,
            key_len: entry.key.len(),
            value_len: entry.value.len(),
        }))
    }

    /// Lends what `next_entry` returned last.
    #[inline]
    pub fn lend(&self, entry: Located) -> Entry<'_> {
        let end = self.unread.start;
        let both = &self.buffer[end - entry.value_len - entry.key_len..end];
        let (key, value) = both.split_at(entry.key_len);
        Entry {
            seq: entry.seq,
            timestamp: entry.timestamp,
            op: entry.op,
            key,
            value,
        }
    }

    /// Brings the `len` bytes at `position` into the buffer, and says where they are in it.
    #[inline]
    fn fill(&mut self, len: u64) -> Result<Range<usize>> {
        if len > self.end - self.position {
            return Err(self.error(Flaw::Damaged("a frame is cut short")));
        }
        if self.position < self.buffered.start || self.position + len > self.buffered.end {
            self.read(len as usize)?;
        }
        let start = (self.position - self.buffered.start) as usize;
        Ok(start..start + len as usize)
    }

    fn read(&mut self, needed: usize) -> Result<()> {
        let len = (needed.max(self.read_size) as u64).min(self.end - self.position) as usize;
        let mut kept = 0;
        if self.buffered.contains(&self.position) {
            let start = (self.position - self.buffered.start) as usize;
            kept = (self.buffered.end - self.position) as usize;
            self.buffer.copy_within(start..start + kept, 0);
        }
        if self.buffer.len() < len {
            let mut larger = vec![0; len];
            larger[..kept].copy_from_slice(&self.buffer[..kept]);
            self.buffer = larger;
        }
        self.buffered = self.position..self.position + kept as u64;
        self.file
            .read(&mut self.buffer[kept..len], self.buffered.end)?;
        self.buffered.end = self.position + len as u64;
        self.read_size = LARGEST_READ.min(self.read_size * 2);
        Ok(())
    }

    fn place(&self) -> Place {
        Place {
            segment: self.id,
            position: self.position,
        }
    }

    #[cold]
    fn error(&self, flaw: Flaw) -> Error {
        flaw.at(&self.file.path, self.position)
    }

    #[cold]
    fn error_in_frame(&self, flaw: Flaw) -> Error {
        flaw.at(&self.file.path, self.position - self.frame.len() as u64)
    }
}
