//! Snappy's frame format, between slices.
//!
//! `snap`'s own framing works on streams: it copies each byte once or twice more, and its CRC-32C is
//! the slower one. Together that cost a tenth of a bulk push.

use std::io;

use bytes::BufMut;
use snap::raw::{Decoder, Encoder, decompress_len, max_compress_len};

/// Begins each block, so that it is a stream of its own. The format allows it to be repeated.
const STREAM_START: &[u8] = b"\xff\x06\x00\x00sNaPpY";
/// The most plain bytes that the format allows in a chunk.
const CHUNK_BYTES: usize = 64 << 10;
const COMPRESSED: u8 = 0;
const PLAIN: u8 = 1;
/// Chunks of this kind and above carry no data.
const SKIPPABLE: u8 = 0x80;

pub(crate) struct Compressor {
    encoder: Encoder,
    chunk: Vec<u8>,
    stream: Vec<u8>,
}

impl Compressor {
    pub fn new() -> Self {
        Self {
            encoder: Encoder::new(),
            chunk: vec![0; max_compress_len(CHUNK_BYTES)],
            stream: Vec::new(),
        }
    }

    /// Lends a whole stream of `plain`.
    pub fn compress(&mut self, plain: &[u8]) -> io::Result<&[u8]> {
        self.stream.clear();
        self.stream.extend_from_slice(STREAM_START);
        for plain in plain.chunks(CHUNK_BYTES) {
            let len = self.encoder.compress(plain, &mut self.chunk)?;
            let (kind, data) = if len < plain.len() - plain.len() / 8 {
                (COMPRESSED, &self.chunk[..len])
            } else {
                (PLAIN, plain)
            };
            let header = (4 + data.len() as u32) << 8 | u32::from(kind);
            self.stream.put_u32_le(header);
            self.stream.put_u32_le(checksum(plain));
            self.stream.extend_from_slice(data);
        }
        Ok(&self.stream)
    }
}

/// Decompresses all of `stream` into `out`, and gives the length. Fails if there is no room for it.
pub(super) fn decompress(stream: &[u8], out: &mut [u8]) -> io::Result<usize> {
    let bad = io::Error::other;
    let rest = stream.strip_prefix(STREAM_START);
    let mut rest = rest.ok_or_else(|| bad("it is no Snappy stream"))?;
    let mut written = 0;
    while !rest.is_empty() {
        let (kind, body) = next_chunk(&mut rest).ok_or_else(|| bad("a chunk is cut short"))?;
        if kind >= SKIPPABLE {
            continue;
        }
        let (Some((sum, data)), COMPRESSED | PLAIN) = (body.split_first_chunk(), kind) else {
            return Err(bad("a chunk is of no known kind"));
        };
        let len = match kind {
            COMPRESSED => decompress_len(data)?,
            _ => data.len(),
        };
        let plain = out[written..].get_mut(..len);
        let plain = plain.ok_or_else(|| bad("it is longer than it should be"))?;
        match kind {
            COMPRESSED => drop(Decoder::new().decompress(data, plain)?),
            _ => plain.copy_from_slice(data),
        }
        if checksum(plain) != u32::from_le_bytes(*sum) {
            return Err(bad("a chunk fails its checksum"));
        }
        written += len;
    }
    Ok(written)
}

fn next_chunk<'a>(rest: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let header = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
    Some((header as u8, rest.split_off(..header as usize >> 8)?))
}

/// CRC-32C, masked as the format has it.
fn checksum(plain: &[u8]) -> u32 {
    let sum = crc_fast::crc32_iscsi(plain);
    sum.rotate_right(15).wrapping_add(0xa282_ead8)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn samples() -> impl Iterator<Item = Vec<u8>> {
        let noise = |n: usize| xxhash_rust::xxh3::xxh3_64(&n.to_le_bytes()) as u8;
        let lengths = [1, 100, CHUNK_BYTES, CHUNK_BYTES + 1, 3 * CHUNK_BYTES - 1];
        lengths.into_iter().flat_map(move |len| {
            [7, usize::MAX].map(|period| (0..len).map(|n| noise(n % period)).collect())
        })
    }

    #[test]
    fn a_stream_is_byte_for_byte_what_the_stock_encoder_writes() {
        let mut compressor = Compressor::new();
        for plain in samples() {
            let mut stock = snap::write::FrameEncoder::new(Vec::new());
            stock.write_all(&plain).unwrap();
            let stock = stock.into_inner().unwrap();
            assert!(compressor.compress(&plain).unwrap() == stock);

            let mut out = vec![0; plain.len()];
            assert_eq!(decompress(&stock, &mut out).unwrap(), plain.len());
            assert!(out == plain);
            assert!(decompress(&stock, &mut out[1..]).is_err());
        }
    }

    #[test]
    fn a_flipped_bit_or_a_cut_never_passes_for_other_bytes() {
        for plain in samples().filter(|plain| plain.len() == 100) {
            let stream = Compressor::new().compress(&plain).unwrap().to_vec();
            let mut out = [0; 100];
            for bit in 0..8 * stream.len() {
                let mut flipped = stream.clone();
                flipped[bit / 8] ^= 1 << (bit % 8);
                for spoiled in [&flipped[..], &stream[..bit / 8]] {
                    out.fill(0);
                    let is_whole = matches!(decompress(spoiled, &mut out), Ok(100));
                    assert!(!is_whole || out[..] == plain, "{bit}");
                }
            }
        }
    }
}
