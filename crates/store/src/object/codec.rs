//! Blocks and skippable frames in the two codecs.

use std::io;

use bucketlog_types::{Block, Codec, Error, ErrorKind, Result, limits::MAX_RECORD_BYTES};
use bytes::BufMut;

use super::snappy;

/// A short read downloads at most two blocks, which with the index must stay within 256 KiB.
pub(super) const BLOCK_BYTES: usize = 96 << 10;

/// Fewer records than this compress badly alone, so they wait to be joined with their neighbours.
pub(crate) const MIN_BLOCK_BYTES: usize = 32 << 10;

/// Common Snappy decoders refuse a skippable chunk that is much over 64 KiB.
const SKIPPABLE_BYTES: usize = 60 << 10;
const SNAPPY_SKIPPABLE: u32 = 0xb1;
const ZSTD_SKIPPABLE: u32 = 0x184d_2a5b;

/// Compresses block after block with the same working memory.
pub(crate) enum Compressor {
    Snappy(Box<snappy::Compressor>),
    Zstd(zstd::bulk::Compressor<'static>),
}

impl Compressor {
    pub fn new(codec: Codec) -> Result<Self> {
        if codec == Codec::Snappy {
            return Ok(Self::Snappy(Box::new(snappy::Compressor::new())));
        }
        let mut zstd = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)
            .map_err(cannot_compress)?;
        zstd.include_checksum(true).map_err(cannot_compress)?;
        Ok(Self::Zstd(zstd))
    }

    /// Cuts JSON Lines between records into blocks of about equal size. A long record gets its own.
    pub fn blocks(&mut self, mut lines: &[u8]) -> Result<Vec<Block>> {
        let mut blocks = Vec::new();
        while !lines.is_empty() {
            let share = lines.len().div_ceil(lines.len().div_ceil(BLOCK_BYTES));
            let last_newline =
                memchr::memrchr(b'\n', &lines[..share]).or_else(|| memchr::memchr(b'\n', lines));
            let plain;
            (plain, lines) =
                lines.split_at(last_newline.map_or(lines.len(), |newline| newline + 1));
            blocks.push(self.block(plain).map_err(cannot_compress)?);
        }
        Ok(blocks)
    }

    fn block(&mut self, plain: &[u8]) -> io::Result<Block> {
        let (codec, bytes) = match self {
            Self::Snappy(snappy) => (Codec::Snappy, snappy.compress(plain)?.to_vec()),
            Self::Zstd(zstd) => {
                let mut bytes = zstd.compress(plain)?;
                bytes.shrink_to_fit();
                (Codec::Zstd, bytes)
            }
        };
        Ok(Block::new(
            Some(codec),
            count_lines(plain),
            plain.len() as u64,
            bytes.into(),
        ))
    }
}

fn cannot_compress(cause: io::Error) -> Error {
    Error::io("cannot compress records", &cause)
}

/// Decompresses block after block with the same working memory.
#[derive(Default)]
pub(crate) struct Decompressor {
    zstd: Option<zstd::bulk::Decompressor<'static>>,
}

impl Decompressor {
    /// Adds the block's records to `out`, and checks that they are as many and as long as it says.
    pub fn append(&mut self, block: &Block, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        let fault = match self.decompress(block, out) {
            Err(cause) => cause.to_string(),
            Ok(()) => {
                let plain = &out[start..];
                if plain.len() as u64 == block.plain_bytes
                    && plain.ends_with(b"\n")
                    && count_lines(plain) == block.count
                {
                    return Ok(());
                }
                "it does not hold the records that it should".to_owned()
            }
        };
        Err(Error::new(ErrorKind::Damaged, fault))
    }

    fn decompress(&mut self, block: &Block, out: &mut Vec<u8>) -> io::Result<()> {
        let Some(codec) = block.codec else {
            out.extend_from_slice(&block.bytes);
            return Ok(());
        };
        if block.plain_bytes > MAX_RECORD_BYTES as u64 + 1 {
            return Err(io::Error::other("it claims to be larger than any block"));
        }
        let start = out.len();
        out.resize(start + block.plain_bytes as usize, 0);
        let room = &mut out[start..];
        let written = match (codec, &mut self.zstd) {
            (Codec::Snappy, _) => snappy::decompress(&block.bytes, room)?,
            (_, Some(zstd)) => zstd.decompress_to_buffer(&block.bytes, room)?,
            (_, unset) => (unset.insert(zstd::bulk::Decompressor::new()?))
                .decompress_to_buffer(&block.bytes, room)?,
        };
        out.truncate(start + written);
        Ok(())
    }
}

fn count_lines(plain: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', plain).count() as u64
}

/// The header of a frame of `len` bytes that the codec's decoders pass over.
pub(super) fn skippable_header(codec: Codec, len: usize) -> Vec<u8> {
    let mut header = Vec::new();
    if codec == Codec::Snappy {
        header.put_u32_le((len as u32) << 8 | SNAPPY_SKIPPABLE);
    } else {
        header.put_u32_le(ZSTD_SKIPPABLE);
        header.put_u32_le(len as u32);
    }
    header
}

/// Wraps `payload` in skippable frames, each but the last of which is full.
pub(super) fn to_skippable(codec: Codec, payload: &[u8]) -> Vec<u8> {
    let mut frames = Vec::new();
    for piece in payload.chunks(SKIPPABLE_BYTES) {
        frames.extend(skippable_header(codec, piece.len()));
        frames.extend_from_slice(piece);
    }
    frames
}

pub(super) fn from_skippable(codec: Codec, frames: &[u8]) -> Vec<u8> {
    let header = skippable_header(codec, 0).len();
    frames
        .chunks(header + SKIPPABLE_BYTES)
        .filter_map(|frame| frame.get(header..))
        .collect::<Vec<_>>()
        .concat()
}
