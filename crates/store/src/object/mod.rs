//! The object format: JSON Lines in blocks that decompress on their own, then an index in the
//! codec's skippable frames. `docs/internals/storage-format.md` has the bytes.
//!
//! ```text
//! block | block | … | details | block table | trailer
//! ```

mod build;
mod codec;
mod details;
#[cfg(feature = "fuzzing")]
pub mod fuzz;
mod index;
mod snappy;
#[cfg(test)]
mod tests;
mod trailer;
mod unpacked;

use std::fmt::Display;

use bucketlog_types::{Detail, Error, ErrorKind, ObjectKey};
pub(crate) use build::{Object, build};
pub(crate) use codec::{Compressor, Decompressor, MIN_BLOCK_BYTES};
pub(crate) use details::{ObjectTimes, PushTimes};
pub(crate) use index::{BlockPlace, Index, check_whole};
pub(crate) use unpacked::Unpacked;

pub(crate) fn damaged(key: &ObjectKey, how: impl Display) -> Error {
    Error::new(
        ErrorKind::Damaged,
        format!("object {key} is damaged: {how}"),
    )
    .with_detail(Detail::Unreadable(key.range))
}

pub(crate) fn missing(key: &ObjectKey) -> Error {
    Error::new(
        ErrorKind::Damaged,
        format!(
            "object {key} is missing from the bucket, and with it {}",
            key.range
        ),
    )
    .with_detail(Detail::Unreadable(key.range))
}

/// The object that an error of [`damaged`] or [`missing`] is about.
pub(crate) fn named_in(error: &Error) -> Option<ObjectKey> {
    let message = error.to_string();
    let (key, _) = message.strip_prefix("object ")?.split_once(' ')?;
    key.parse().ok()
}
