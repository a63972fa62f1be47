//! A sealed segment's index. All of it can be rebuilt from the segment.

use std::ops::Range;

use super::{
    Decoded, Flaw, PREAMBLE_LEN,
    bytes::{Input, put_varint},
    check_preamble,
    entry::step,
    preamble,
    segment::Extent,
};
use crate::Seq;

const MAGIC: &[u8; 8] = b"seglogIX";
pub const HEADER_LEN: usize = PREAMBLE_LEN + 3 * 8;

/// The parts of an index, which are read and checked on their own.
#[derive(Clone, Copy)]
pub enum Section {
    /// Where to start reading, for a sequence number.
    Points,
    /// What the segment holds under each key; empty if there are too many keys.
    Runs,
    /// The sequence numbers within those runs.
    Members,
}

/// The contents of each [`Section`], in order.
pub type Sections = [Vec<u8>; 3];

pub fn encode(extent: &Extent, sections: &Sections) -> Vec<u8> {
    let mut out = preamble(MAGIC);
    for section in sections {
        out.extend((section.len() as u32).to_le_bytes());
        out.extend(checksum(extent, section).to_le_bytes());
    }
    sections.iter().for_each(|section| out.extend(section));
    out
}

/// Where a section lies in its file.
pub struct Location {
    pub bytes: Range<u64>,
    checksum: u32,
}

impl Location {
    pub fn decode(header: &[u8], section: Section) -> Decoded<Self> {
        check_preamble(header, MAGIC)?;
        let mut input = Input::new(&header[PREAMBLE_LEN..]);
        let (mut bytes, mut checksum) = (0..HEADER_LEN as u64, 0);
        for _ in 0..=section as usize {
            bytes = bytes.end..bytes.end + u64::from(input.u32()?);
            checksum = input.u32()?;
        }
        Ok(Self { bytes, checksum })
    }

    /// Whether `section` is intact, and was made for the segment that `extent` describes.
    pub fn check(&self, extent: &Extent, section: &[u8]) -> Decoded<()> {
        if checksum(extent, section) != self.checksum {
            return Err(Flaw::Damaged("the index does not match its segment"));
        }
        Ok(())
    }
}

fn checksum(extent: &Extent, section: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&extent.id.to_le_bytes());
    hasher.update(&extent.len.to_le_bytes());
    hasher.update(&extent.digest.to_le_bytes());
    hasher.update(section);
    hasher.finalize()
}

/// A frame's position, and the number of its first entry.
#[derive(Clone, Copy, Default)]
pub struct Point {
    pub seq: Seq,
    pub position: u64,
}

pub fn encode_points(points: &[Point]) -> Vec<u8> {
    let (mut out, mut previous) = (Vec::new(), Point::default());
    for &point in points {
        put_varint(&mut out, point.seq.get() - previous.seq.get());
        put_varint(&mut out, point.position - previous.position);
        previous = point;
    }
    out
}

pub fn decode_points(section: &[u8]) -> Decoded<Vec<Point>> {
    let (mut input, mut point) = (Input::new(section), Point::default());
    let mut points = Vec::new();
    while !input.rest().is_empty() {
        point.seq = step(point.seq, input.varint()?)?;
        point.position = point.position.saturating_add(input.varint()?);
        points.push(point);
    }
    Ok(points)
}
