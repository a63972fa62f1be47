//! A segment's header, and what is known of a segment as a whole.

use super::{
    Decoded, Flaw, PREAMBLE_LEN, append_checksum, bytes::Input, check_preamble, preamble,
    strip_checksum,
};
use crate::Seq;

const MAGIC: &[u8; 8] = b"seglogSG";
pub const HEADER_LEN: u64 = 32;

/// Who made a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The writer, which adds frames only once the manifest lists the segment.
    Writer = 1,
    /// Compaction or repair, which fill the segment first.
    Copy = 2,
}

pub fn encode_header(id: u64, origin: Origin) -> Vec<u8> {
    let mut out = preamble(MAGIC);
    out.extend(id.to_le_bytes());
    out.extend((origin as u32).to_le_bytes());
    append_checksum(&mut out);
    out
}

pub fn decode_header(bytes: &[u8], id: u64) -> Decoded<Origin> {
    check_preamble(bytes, MAGIC)?;
    let mut input = Input::new(strip_checksum(
        Input::new(bytes).take(HEADER_LEN as usize)?,
    )?);
    input.take(PREAMBLE_LEN)?;
    match (input.u64()? == id, input.u32()?) {
        (true, 1) => Ok(Origin::Writer),
        (true, 2) => Ok(Origin::Copy),
        _ => Err(Flaw::Damaged("it has the header of another segment")),
    }
}

/// What a segment holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    /// Names the segment's files. It is never used again, and says nothing of order.
    pub id: u64,
    pub len: u64,
    pub entries: u64,
    /// The lowest sequence number; 0 if there is no entry.
    pub first: Seq,
    /// The highest sequence number; 0 if there is no entry.
    pub last: Seq,
    /// A checksum of the frames' checksums, which ties an index to these very contents.
    pub digest: u32,
}

impl Extent {
    pub fn empty(id: u64) -> Self {
        Self {
            id,
            len: HEADER_LEN,
            entries: 0,
            first: Seq::default(),
            last: Seq::default(),
            digest: 0,
        }
    }
}
