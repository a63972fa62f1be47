//! The bytes on disk, as `docs/internals/seglog-format.md` draws them. Nothing here does I/O.

pub mod bytes;
pub mod entry;
pub mod frame;
pub mod index;
pub mod manifest;
pub mod segment;
pub mod summary;

use std::path::Path;

use crate::{Error, ErrorKind};
use bytes::Input;

const VERSION: u32 = 1;
pub const PREAMBLE_LEN: usize = 16;

/// Why some bytes cannot be decoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Damaged(&'static str),
    UnknownVersion(u32),
}

pub type Decoded<T> = Result<T, Flaw>;

impl Flaw {
    /// The error for finding this flaw at `position` of the file at `path`.
    pub fn at(self, path: &Path, position: u64) -> Error {
        let path = path.display();
        match self {
            Self::Damaged(what) => {
                Error::damaged(format!("{path} is damaged at byte {position}: {what}"))
            }
            Self::UnknownVersion(version) => Error::new(
                ErrorKind::UnknownFormat,
                format!(
                    "{path} has format version {version}, and this program reads version {VERSION}; use a newer one"
                ),
            ),
        }
    }
}

/// Starts a file. The version has a checksum of its own, so damage cannot pass for a new format.
fn preamble(magic: &[u8; 8]) -> Vec<u8> {
    let mut out = magic.to_vec();
    out.extend(VERSION.to_le_bytes());
    append_checksum(&mut out);
    out
}

fn check_preamble(bytes: &[u8], magic: &[u8; 8]) -> Decoded<()> {
    let mut input = Input::new(strip_checksum(Input::new(bytes).take(PREAMBLE_LEN)?)?);
    if input.take(magic.len())? != magic {
        return Err(Flaw::Damaged("it is another kind of file"));
    }
    match input.u32()? {
        VERSION => Ok(()),
        other => Err(Flaw::UnknownVersion(other)),
    }
}

pub fn append_checksum(out: &mut Vec<u8>) {
    out.extend(crc32fast::hash(out).to_le_bytes());
}

fn strip_checksum(bytes: &[u8]) -> Decoded<&[u8]> {
    match bytes.split_last_chunk() {
        Some((body, sum)) if crc32fast::hash(body) == u32::from_le_bytes(*sum) => Ok(body),
        _ => Err(Flaw::Damaged("a checksum does not match")),
    }
}
