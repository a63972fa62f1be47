//! Compressed bodies.

use std::io::{self, Read};

use axum::http::{HeaderMap, StatusCode, header::CONTENT_ENCODING};

use super::header_text;
use crate::refusal::Refusal;

/// A body's `Content-Encoding`.
#[derive(Debug, Clone, Copy)]
pub(super) enum Encoding {
    Gzip,
    Deflate,
    Zstd,
    Brotli,
}

impl Encoding {
    pub fn of(headers: &HeaderMap) -> Result<Option<Self>, Refusal> {
        let Some(name) = header_text(headers, &CONTENT_ENCODING)? else {
            return Ok(None);
        };
        match name.to_ascii_lowercase().as_str() {
            "identity" | "" => Ok(None),
            "gzip" | "x-gzip" => Ok(Some(Self::Gzip)),
            "deflate" => Ok(Some(Self::Deflate)),
            "zstd" => Ok(Some(Self::Zstd)),
            "br" => Ok(Some(Self::Brotli)),
            _ => Err(Refusal::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "unsupported_encoding",
                "that Content-Encoding is not supported; use one of gzip, zstd, br and deflate, or none",
            )),
        }
    }

    /// Reads from `body`, and leaves in it whatever follows the compressed data.
    pub fn decoder<'a>(self, body: &'a mut &[u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(body)),
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(body)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(body)?),
            // The decoder would take this extension, and fill up to 1 GiB before it gave a byte.
            Self::Brotli if body.first().is_some_and(|byte| byte & 0x7f == 0x11) => {
                return Err(io::Error::other("a large window is not standard Brotli"));
            }
            Self::Brotli => Box::new(brotli_decompressor::Decompressor::new(body, 16 << 10)),
        })
    }
}
