//! The fixed-size end of an object, which says what it is and where the rest of its index lies.

use bucketlog_types::{Codec, Error, ObjectKey, Offset, Result, Timestamp};
use bytes::{Buf, BufMut};

use super::{codec::skippable_header, damaged};

const MAGIC: &[u8; 4] = b"BKLG";
const FORMAT_VERSION: u8 = 1;
const TRAILER_BYTES: usize = 86;

/// A part of the index, with its skippable frames.
#[derive(Debug, Clone, Copy)]
pub(super) struct Section {
    pub bytes: u32,
    pub checksum: u32,
}

impl Section {
    pub fn of(frames: &[u8]) -> Self {
        Self {
            bytes: frames.len() as u32,
            checksum: crc32fast::hash(frames),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Trailer {
    /// How many of the store's records were committed when the object was written. A gap below that
    /// is a lost object, and one above it an unfinished upload.
    pub committed: Offset,
    pub newest_push: Timestamp,
    /// Of the plain records, so that it is the same whatever the codec and the blocks.
    pub digest: u128,
    pub(super) codec: Codec,
    pub(super) details: Section,
    pub(super) table: Section,
}

impl Trailer {
    /// Its size with its frame.
    pub(super) fn framed_bytes(&self) -> u64 {
        (skippable_header(self.codec, TRAILER_BYTES).len() + TRAILER_BYTES) as u64
    }

    pub(super) fn encode(&self, key: &ObjectKey) -> Vec<u8> {
        let mut bytes = identity(key);
        bytes.put_u64_le(self.committed.get());
        bytes.put_u64_le(self.newest_push.as_millis());
        bytes.put_u128_le(self.digest);
        for section in [self.details, self.table] {
            bytes.put_u32_le(section.bytes);
            bytes.put_u32_le(section.checksum);
        }
        bytes.put_u8(if self.codec == Codec::Snappy { 1 } else { 2 });
        bytes.put_u32_le(crc32fast::hash(&bytes));
        bytes.put_u8(FORMAT_VERSION);
        bytes.put_slice(MAGIC);
        [skippable_header(self.codec, TRAILER_BYTES), bytes].concat()
    }

    /// Reads the trailer that `tail` ends with.
    pub(super) fn decode(key: &ObjectKey, tail: &[u8]) -> Result<Self> {
        let no_index = || {
            damaged(
                key,
                "it does not end in an index, so it is cut short or not bucketlog's",
            )
        };
        match tail.strip_suffix(MAGIC).and_then(<[u8]>::last) {
            Some(&FORMAT_VERSION) => {}
            Some(&version) => {
                return Err(Error::unknown_format(
                    format_args!("object {key}"),
                    version.into(),
                ));
            }
            None => return Err(no_index()),
        }
        let bytes = tail.last_chunk::<TRAILER_BYTES>().ok_or_else(no_index)?;
        let (checked, mut checksum) = bytes.split_at(TRAILER_BYTES - 9);
        if crc32fast::hash(checked) != checksum.get_u32_le() {
            return Err(damaged(key, "the checksum of its trailer is wrong"));
        }
        let mut rest = checked
            .strip_prefix(&identity(key)[..])
            .ok_or_else(|| damaged(key, "it was written under another key"))?;
        let (committed, newest_push, digest) = (
            rest.get_u64_le().into(),
            Timestamp::from_millis(rest.get_u64_le()),
            rest.get_u128_le(),
        );
        let [details, table] = [(); 2].map(|()| Section {
            bytes: rest.get_u32_le(),
            checksum: rest.get_u32_le(),
        });
        let codec = if rest.get_u8() == 1 {
            Codec::Snappy
        } else {
            Codec::Zstd
        };
        let trailer = Self {
            committed,
            newest_push,
            digest,
            codec,
            details,
            table,
        };
        // Writing it again also checks the codec's byte and the frame around the trailer.
        if tail.ends_with(&trailer.encode(key)) {
            Ok(trailer)
        } else {
            Err(damaged(key, "the frame of its trailer is wrong"))
        }
    }
}

/// Ties the object to its key, so that one which was renamed is never taken for other records.
fn identity(key: &ObjectKey) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(TRAILER_BYTES);
    bytes.put_u32_le(crc32fast::hash(key.store.as_bytes()));
    bytes.put_u64_le(key.generation.get());
    bytes.put_u64_le(key.range.start.get());
    bytes.put_u64_le(key.range.end.get());
    bytes
}
