//! A Zstandard frame (RFC 8878) that may begin and go on without an encoder.
//!
//! It has one encoder at most. A compressed block may repeat the offsets of those before it, and a
//! second encoder would not know which the client has.

use bucketlog::Result;
use zstd::{
    stream::raw::{CParameter, Encoder, InBuffer, Operation, OutBuffer},
    zstd_safe::BLOCKSIZE_MAX,
};

use super::{CodedStream, bound, failed};

const LEVEL: i32 = 1;
const WINDOW_LOG: u8 = 18;

/// The magic number, no size or checksum, and the window.
const HEADER: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd, 0, (WINDOW_LOG - 10) << 3];

/// A raw block that is empty and the last.
const LAST_BLOCK: &[u8] = &[1, 0, 0];

const ENCODER_BYTES: u64 = 1280 << 10;

#[derive(Default)]
pub(super) struct Zstd {
    encoder: Option<Encoder<'static>>,
    has_compressed: bool,
}

impl CodedStream for Zstd {
    fn header(&self) -> &'static [u8] {
        HEADER
    }

    fn encoder_bytes(&self) -> Option<u64> {
        (!self.has_compressed).then_some(ENCODER_BYTES)
    }

    fn compress(&mut self, piece: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if let Some(encoder) = &mut self.encoder {
            return encode(encoder, piece, out).map_err(failed);
        }
        self.has_compressed = true;
        let encoder = self.encoder.insert(Encoder::new(LEVEL).map_err(failed)?);
        (encoder.set_parameter(CParameter::WindowLog(WINDOW_LOG.into()))).map_err(failed)?;
        let start = out.len();
        encode(encoder, piece, out).map_err(failed)?;
        // The frame has its header already.
        if !out[start..].starts_with(HEADER) {
            return Err(failed("the encoder began another kind of frame"));
        }
        out.drain(start..start + HEADER.len());
        Ok(())
    }

    fn store(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        for block in piece.chunks(BLOCKSIZE_MAX as usize) {
            out.extend_from_slice(&(block.len() << 3).to_le_bytes()[..3]);
            out.extend_from_slice(block);
        }
    }

    fn drop_encoder(&mut self) {
        self.encoder = None;
    }

    fn end(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(LAST_BLOCK);
    }
}

fn encode(encoder: &mut Encoder<'_>, piece: &[u8], out: &mut Vec<u8>) -> std::io::Result<()> {
    let mut input = InBuffer::around(piece);
    loop {
        let mut output = OutBuffer::around_pos(out, out.len());
        encoder.run(&mut input, &mut output)?;
        if input.pos() == piece.len() && encoder.flush(&mut output)? == 0 {
            return Ok(());
        }
        out.reserve(bound(piece.len() - input.pos()));
    }
}

#[cfg(test)]
mod tests {
    use zstd::zstd_safe::CCtx;

    use super::*;

    #[test]
    fn an_encoder_is_charged_what_the_library_says_that_it_takes() {
        let mut context = CCtx::create();
        let window = CParameter::WindowLog(WINDOW_LOG.into());
        for parameter in [CParameter::CompressionLevel(LEVEL), window] {
            context.set_parameter(parameter).unwrap();
        }
        encode(&mut Encoder::with_context(&mut context), b"{}", &mut vec![]).unwrap();
        let bytes = context.sizeof() as u64;
        assert!(
            (ENCODER_BYTES / 2..ENCODER_BYTES).contains(&bytes),
            "{bytes}"
        );
    }
}
