//! A gzip member (RFC 1952) whose encoder may come and go.
//!
//! Each piece ends on a byte, so stored blocks or a new encoder's blocks may follow it.

use bucketlog::Result;
use flate2::{Compress, Compression, Crc, FlushCompress};

use super::{CodedStream, bound, failed};

/// Deflate, with no name or time, from an unknown system.
const HEADER: &[u8] = b"\x1f\x8b\x08\0\0\0\0\0\0\xff";

/// A stored block that is empty and the last.
const LAST_BLOCK: &[u8] = b"\x01\0\0\xff\xff";

/// The lowest at which the codes are fitted to the text.
const LEVEL: u32 = 2;

const ENCODER_BYTES: u64 = 512 << 10;

#[derive(Default)]
pub(super) struct Gzip {
    encoder: Option<Compress>,
    checksum: Crc,
}

impl CodedStream for Gzip {
    fn header(&self) -> &'static [u8] {
        HEADER
    }

    fn encoder_bytes(&self) -> Option<u64> {
        Some(ENCODER_BYTES)
    }

    fn compress(&mut self, mut piece: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.checksum.update(piece);
        let new = || Compress::new(Compression::new(LEVEL), false);
        let encoder = self.encoder.get_or_insert_with(new);
        loop {
            let before = encoder.total_in();
            (encoder.compress_vec(piece, out, FlushCompress::Sync)).map_err(failed)?;
            piece = &piece[(encoder.total_in() - before) as usize..];
            // Only room to spare shows that the flush is complete.
            if piece.is_empty() && out.len() < out.capacity() {
                return Ok(());
            }
            out.reserve(bound(piece.len()));
        }
    }

    fn store(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        self.checksum.update(piece);
        for block in piece.chunks(u16::MAX.into()) {
            let len = block.len() as u16;
            out.push(0);
            out.extend([len, !len].map(u16::to_le_bytes).as_flattened());
            out.extend_from_slice(block);
        }
    }

    fn drop_encoder(&mut self) {
        self.encoder = None;
    }

    fn end(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(LAST_BLOCK);
        out.extend(self.checksum.sum().to_le_bytes());
        out.extend(self.checksum.amount().to_le_bytes());
    }
}
