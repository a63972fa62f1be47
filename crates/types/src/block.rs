//! Runs of records as the buffer and the objects hold them.

use std::{fmt, str::FromStr};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind};

/// How records are compressed. Stock tools decode either into plain JSON Lines.
// Stored data holds a variant's position, so new ones go last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Codec {
    /// The Snappy frame format: the quickest to write.
    #[default]
    Snappy,
    /// Zstandard: smaller, and read by DuckDB.
    Zstd,
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Snappy => "snappy",
            Self::Zstd => "zstd",
        })
    }
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "snappy" => Ok(Self::Snappy),
            "zstd" => Ok(Self::Zstd),
            _ => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("{text:?} is not a codec: use snappy or zstd"),
            )),
        }
    }
}

/// Whole records as JSON Lines, plain or compressed on their own.
///
/// A large push is compressed once, into blocks that the buffer holds and an object then takes over.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// How `bytes` is compressed, if it is.
    pub codec: Option<Codec>,
    /// The number of records.
    pub count: u64,
    /// Their size as JSON Lines.
    pub plain_bytes: u64,
    /// The records.
    pub bytes: Bytes,
}

impl Block {
    /// A block of `count` records, each of which ends in a newline.
    pub fn plain(count: u64, lines: Bytes) -> Self {
        Self::new(None, count, lines.len() as u64, lines)
    }

    /// A block from its parts.
    pub fn new(codec: Option<Codec>, count: u64, plain_bytes: u64, bytes: Bytes) -> Self {
        Self {
            codec,
            count,
            plain_bytes,
            bytes,
        }
    }
}
