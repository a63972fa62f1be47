//! A reply's body, decompressed as it arrives.

use std::{
    io::{self, Write},
    mem,
};

use bytes::Bytes;
use flate2::write::GzDecoder;
use reqwest::{
    Response,
    header::{CONTENT_ENCODING, HeaderMap},
};

/// What [`Decoded`] understands, for `Accept-Encoding`.
pub const CODINGS: &str = "zstd, gzip";

/// A few bytes can stand for very many, so the decoder gets this much at a time.
const INPUT_BYTES: usize = 1 << 10;

/// A chunk ends with the input that brings it to this size.
const CHUNK_BYTES: usize = 512 << 10;

pub struct Decoded {
    reply: Response,
    decoder: Option<Decoder>,
    undecoded: Bytes,
}

enum Decoder {
    Gzip(Box<GzDecoder<Vec<u8>>>),
    Zstd(zstd::stream::write::Decoder<'static, Vec<u8>>),
}

impl Decoded {
    pub fn new(reply: Response) -> io::Result<Self> {
        let coding = reply.headers().get(CONTENT_ENCODING);
        let decoder = match (coding.map(|name| name.as_bytes().to_ascii_lowercase())).as_deref() {
            None | Some(b"identity") => None,
            Some(b"gzip") => Some(Decoder::Gzip(GzDecoder::new(Vec::new()).into())),
            Some(b"zstd") => Some(Decoder::Zstd(
                zstd::stream::write::Decoder::new(Vec::new())?,
            )),
            Some(_) => return Err(io::Error::other("its Content-Encoding was not asked for")),
        };
        Ok(Self {
            reply,
            decoder,
            undecoded: Bytes::new(),
        })
    }

    pub fn headers(&self) -> &HeaderMap {
        self.reply.headers()
    }

    /// All that can be decoded of what has arrived, up to about a chunk, or `None` at the end.
    pub async fn chunk(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            if self.undecoded.is_empty() {
                match self.reply.chunk().await.map_err(io::Error::other)? {
                    Some(bytes) => self.undecoded = bytes,
                    None => return Ok(None),
                }
            }
            let Some(decoder) = &mut self.decoder else {
                return Ok(Some(mem::take(&mut self.undecoded)));
            };
            while !self.undecoded.is_empty() && decoder.output().len() < CHUNK_BYTES {
                let len = self.undecoded.len().min(INPUT_BYTES);
                decoder.feed(&self.undecoded.split_to(len))?;
            }
            if !decoder.output().is_empty() {
                return Ok(Some(mem::take(decoder.output()).into()));
            }
        }
    }
}

impl Decoder {
    fn feed(&mut self, input: &[u8]) -> io::Result<()> {
        let decoder: &mut dyn Write = match self {
            Self::Gzip(decoder) => decoder,
            Self::Zstd(decoder) => decoder,
        };
        decoder.write_all(input)?;
        decoder.flush()
    }

    fn output(&mut self) -> &mut Vec<u8> {
        match self {
            Self::Gzip(decoder) => decoder.get_mut(),
            Self::Zstd(decoder) => decoder.get_mut(),
        }
    }
}
