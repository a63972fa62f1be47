//! The form of every object under `_meta/`: one line of JSON with a format version and a checksum.
//! None is ever overwritten. A later one gets a key that sorts later.

use bucketlog_types::{Error, ErrorKind, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::read_only::ReadOnlyBucket;

/// The content of one kind of object.
pub(super) trait Content: Serialize + DeserializeOwned {
    /// The version that first had it.
    const FORMAT: u64 = 1;

    /// The latest version of it that this release reads.
    const LATEST: u64 = Self::FORMAT;

    /// The oldest version that can hold this one.
    fn format(&self) -> u64 {
        Self::FORMAT
    }
}

#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    format: u64,
    /// Of the bytes of `content`. These objects decide what is deleted, so a flipped digit must show.
    crc32: u32,
    #[serde(borrow)]
    content: &'a RawValue,
}

pub(super) fn encode<T: Content>(key: &str, content: &T) -> Result<Bytes> {
    let format = content.format();
    let encode = || {
        let content = serde_json::value::to_raw_value(content)?;
        serde_json::to_string(&Envelope {
            format,
            crc32: checksum(&content),
            content: &content,
        })
    };
    let line = encode().map_err(|cause| {
        Error::new(
            ErrorKind::InvalidInput,
            format!("cannot encode {key}: {cause}"),
        )
    })?;
    Ok((line + "\n").into())
}

pub(super) async fn get<T: Content>(bucket: &ReadOnlyBucket, key: &str) -> Result<Option<T>> {
    let Some(bytes) = bucket.get(key, None).await? else {
        return Ok(None);
    };
    let unreadable = |cause: serde_json::Error| damaged(key, cause);
    let Versioned { format } = serde_json::from_slice(&bytes).map_err(unreadable)?;
    if !(T::FORMAT..=T::LATEST).contains(&format) {
        return Err(Error::unknown_format(format_args!("object {key}"), format));
    }
    let envelope: Envelope<'_> = serde_json::from_slice(&bytes).map_err(unreadable)?;
    if envelope.crc32 != checksum(envelope.content) {
        return Err(damaged(key, "its checksum is wrong"));
    }
    serde_json::from_str(envelope.content.get())
        .map(Some)
        .map_err(unreadable)
}

fn checksum(content: &RawValue) -> u32 {
    crc32fast::hash(content.get().as_bytes())
}

pub(super) fn damaged(key: &str, how: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Damaged,
        format!("object {key} is damaged: {how}; put it back from a copy"),
    )
}
