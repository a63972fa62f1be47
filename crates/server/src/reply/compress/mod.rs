//! Compresses replies for clients that ask.
//!
//! Compression only ever helps, so nothing waits for it: an encoder runs on memory that is spare,
//! and without one the bytes go as they are, in blocks that both codings have for that.

mod choice;
mod gzip;
mod pieces;
mod whole;
mod zstd;

use axum::http::{
    HeaderMap, HeaderValue,
    header::{CONTENT_ENCODING, VARY},
};
use bucketlog::{Error, ErrorKind, Result};
pub(super) use choice::Accepted;
pub(super) use pieces::compressed;
pub(crate) use whole::compress_whole;

/// Less than this fits one packet as it is.
const WORTHWHILE_BYTES: usize = 1 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Coding {
    Gzip,
    Zstd,
}

impl Coding {
    fn stream(self) -> Box<dyn CodedStream> {
        match self {
            Self::Gzip => Box::<gzip::Gzip>::default(),
            Self::Zstd => Box::<zstd::Zstd>::default(),
        }
    }
}

/// Marks a reply that depends on `Accept-Encoding`, with the coding that it got.
pub(super) fn label(headers: &mut HeaderMap, coding: Option<Coding>) {
    headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
    let name = coding.map(|coding| match coding {
        Coding::Gzip => "gzip",
        Coding::Zstd => "zstd",
    });
    headers.extend(name.map(|name| (CONTENT_ENCODING, HeaderValue::from_static(name))));
}

/// One gzip member or one Zstandard frame. Many clients take the end of the first for the end of
/// the reply, so there is never a second, and only [`end`](Self::end) completes it.
trait CodedStream: Send {
    fn header(&self) -> &'static [u8];

    /// The most memory that an encoder takes. `None` if the stream can have no more encoders.
    fn encoder_bytes(&self) -> Option<u64>;

    /// Adds blocks from which all of `piece` can be decoded at once. It makes an encoder if it has none.
    fn compress(&mut self, piece: &[u8], out: &mut Vec<u8>) -> Result<()>;

    /// Adds blocks that hold `piece` as it is. There must be no encoder.
    fn store(&mut self, piece: &[u8], out: &mut Vec<u8>);

    fn drop_encoder(&mut self);

    fn end(&self, out: &mut Vec<u8>);
}

/// The most that a piece becomes, with a header and an end.
fn bound(piece_bytes: usize) -> usize {
    piece_bytes + piece_bytes / 8 + 128
}

fn failed(cause: impl std::fmt::Display) -> Error {
    let message = format!("cannot compress the reply: {cause}; ask without Accept-Encoding");
    Error::new(ErrorKind::Unavailable, message)
}
