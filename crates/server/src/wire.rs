//! The API's own bodies and headers. Those that a client hands on are defined in `bucketlog-types`.
//!
//! A store's description is a [`StoreInfo`], and a verification a [`bucketlog::Verification`].

use std::time::Duration;

use bucketlog::{Cursor, Offset, StoreInfo, StoreName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use bucketlog_types::wire::*;

pub use crate::request::{Calendar, ToReadOptions};

/// One page of stores, by name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct StorePage {
    /// The stores.
    #[schema(value_type = Vec<crate::openapi::Store>)]
    pub stores: Vec<StoreInfo>,
    /// What to give as `after` for the next page, if there is one.
    #[schema(value_type = Option<String>)]
    pub next: Option<StoreName>,
}

/// A store's live objects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Objects {
    /// Their addresses, in order.
    pub objects: Vec<String>,
}

/// A store's cursors.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Cursors {
    /// The cursors, by name.
    #[schema(value_type = Vec<crate::openapi::Cursor>)]
    pub cursors: Vec<Cursor>,
}

/// Where a cursor is to stand. A condition in the body would be misplaced, so it is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct CursorMove {
    /// The next record to read.
    pub offset: u64,
}

/// What a delete did.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Deleted {
    /// Whether the store or the cursor existed.
    pub deleted: bool,
}

/// The store takes no more pushes, and all its records are in the bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Closed {
    /// Its count, which is final.
    pub count: u64,
}

/// What a trim left.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Trimmed {
    /// Where reading now starts.
    #[schema(value_type = u64)]
    pub first_offset: Offset,
}

/// All that was pushed before is in the bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Flushed {}

pub(crate) fn storage(settings: &bucketlog::Settings) -> Storage {
    let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
    let mut storage = Storage::default();
    storage.codec = Some(settings.codec.to_string());
    storage.flush_bytes = Some(settings.flush_bytes);
    storage.flush_age_ms = Some(millis(settings.flush_age));
    storage.max_buffer = Some(settings.max_buffer);
    storage.lease_ms = Some(millis(settings.lease));
    storage.retain_ms = settings.retain.map(millis);
    storage.rules_digest = rules_digest(&settings.rules);
    storage
}

/// Lets a client compare rules with the server's, and tells nobody which stores they name.
pub fn rules_digest(rules: &[bucketlog::Rule]) -> Option<String> {
    let json = serde_json::to_vec(rules)
        .ok()
        .filter(|_| !rules.is_empty())?;
    Some(hex::encode(<sha2::Sha256 as sha2::Digest>::digest(json)))
}
