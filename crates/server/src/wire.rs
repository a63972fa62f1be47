//! The API's own bodies and headers, which the command shares.
//!
//! A store's description is a [`StoreInfo`], and a verification a [`bucketlog::Verification`].

use std::time::Duration;

use bucketlog::{Cursor, Detail, Error, ErrorKind, Generation, Offset, StoreInfo, StoreName};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use crate::request::{Calendar, ReadRequest, absolute_time};

/// The names of headers.
pub mod header {
    /// On a push: who sends it.
    pub const PRODUCER_ID: &str = "producer-id";
    /// On a push: which of that producer's pushes to the store it is, from 0.
    pub const PRODUCER_SEQ: &str = "producer-seq";
    /// On the reply with records or cursors: the generation that its offsets belong to.
    pub const GENERATION: &str = "bucketlog-generation";
    /// On a read's reply: the offset of its first record, or where its search begins.
    pub const OFFSET: &str = "bucketlog-offset";
    /// On a read's reply: the offset after its last record, unless it follows without a
    /// limit, or is a search that a limit may end.
    pub const END: &str = "bucketlog-end";
    /// On a read's reply: the store's count when the read began.
    pub const COUNT: &str = "bucketlog-count";
    /// On the reply of `/healthz`: tells this run of the server from any other.
    pub const INSTANCE: &str = "bucketlog-instance";
}

/// The last line of a read with `progress=true`. It stands alone in an array, so that it is not taken for a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(clippy::exhaustive_enums, reason = "a client must act on every one")]
pub enum Ending {
    /// The read is complete.
    End {},
    /// The read has failed.
    Error(Box<Problem>),
}

/// Where a push's records are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Pushed {
    /// The offset of the first.
    #[schema(value_type = u64)]
    pub offset: Offset,
    /// How many there are.
    pub count: u64,
    /// The generation that the offset belongs to.
    #[schema(value_type = u64)]
    pub generation: Generation,
    /// With `invalid`, how many bad lines were left out or kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invalid_lines: Option<u64>,
}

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

/// How a server is set up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Settings {
    /// Its release.
    pub version: String,
    /// The address of its bucket.
    pub bucket: String,
    /// The largest body that it takes, in bytes.
    pub max_body: u64,
    /// What its store was opened with.
    #[serde(flatten)]
    pub storage: Storage,
}

/// The part of the [`Settings`] that any token is told.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Limits {
    /// The largest body that the server takes.
    pub max_body: u64,
    /// A store is flushed once it has this many bytes of open records.
    pub flush_bytes: u64,
    /// The most bytes of records that are not yet in the bucket.
    pub max_buffer: u64,
}

impl From<Limits> for Settings {
    fn from(limits: Limits) -> Self {
        Self {
            version: String::new(),
            bucket: String::new(),
            max_body: limits.max_body,
            storage: Storage {
                flush_bytes: Some(limits.flush_bytes),
                max_buffer: Some(limits.max_buffer),
                ..Storage::default()
            },
        }
    }
}

/// What a store was opened with. A setting that does not apply is `null`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Storage {
    /// The codec of new objects: `snappy` or `zstd`.
    pub codec: Option<String>,
    /// A store is flushed once it has this many bytes of open records.
    pub flush_bytes: Option<u64>,
    /// A store is flushed once its oldest open record is this old.
    pub flush_age_ms: Option<u64>,
    /// The most bytes of records that are not yet in the bucket.
    pub max_buffer: Option<u64>,
    /// How long others leave a batch to whoever is uploading it.
    pub lease_ms: Option<u64>,
    /// Objects are trimmed at this age.
    pub retain_ms: Option<u64>,
    /// Stands for the rules for each store, if there are any. It differs whenever they do.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rules_digest: Option<String>,
}

impl From<bucketlog::Settings> for Storage {
    fn from(settings: bucketlog::Settings) -> Self {
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        Self {
            codec: Some(settings.codec.to_string()),
            flush_bytes: Some(settings.flush_bytes),
            flush_age_ms: Some(millis(settings.flush_age)),
            max_buffer: Some(settings.max_buffer),
            lease_ms: Some(millis(settings.lease)),
            retain_ms: settings.retain.map(millis),
            rules_digest: rules_digest(&settings.rules),
        }
    }
}

/// Lets a client compare rules with the server's, and tells nobody which stores they name.
pub fn rules_digest(rules: &[bucketlog::Rule]) -> Option<String> {
    let json = serde_json::to_vec(rules)
        .ok()
        .filter(|_| !rules.is_empty())?;
    Some(hex::encode(<sha2::Sha256 as sha2::Digest>::digest(json)))
}

/// Whether records are reaching the bucket, or the server is ready.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Health {
    /// `ok`, or `failing`.
    pub status: String,
    /// Why it is failing. Only a caller who may read all stores is told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// The body of every refusal. It converts to the [`Error`] that the store gave.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ErrorReply {
    /// What went wrong.
    pub error: Problem,
}

/// What went wrong, and the figure behind it if there is one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Problem {
    /// A fixed word, for programs.
    #[serde(rename = "type")]
    pub kind: String,
    /// One line that names the cause and the way out.
    pub message: String,
    /// The store's count, which was not `expect_offset`, or at which it is closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The store's generation, which was not the expected one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<u64>,
    /// The sequence number that is due from this producer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub producer_seq: Option<u64>,
    /// The first offset that can still be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_offset: Option<u64>,
    /// Where the cursor stands, which was not `expect_offset`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// The line of the bad input, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The character in that line, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<u64>,
}

const KINDS: [(ErrorKind, &str); 11] = [
    (ErrorKind::InvalidInput, "invalid_input"),
    (ErrorKind::TooLarge, "too_large"),
    (ErrorKind::NotFound, "not_found"),
    (ErrorKind::Conflict, "conflict"),
    (ErrorKind::Trimmed, "trimmed"),
    (ErrorKind::Full, "full"),
    (ErrorKind::Unavailable, "unavailable"),
    (ErrorKind::OutcomeUnknown, "outcome_unknown"),
    (ErrorKind::Setup, "setup"),
    (ErrorKind::Damaged, "damaged"),
    (ErrorKind::Closed, "closed"),
];

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let known = KINDS.iter().find(|(kind, _)| *kind == error.kind());
        let mut problem = Self {
            kind: known.map_or("outcome_unknown", |(_, name)| name).to_owned(),
            message: error.to_string(),
            ..Self::default()
        };
        match error.detail() {
            Some(Detail::Count(count)) => problem.count = Some(count),
            Some(Detail::Generation(generation)) => problem.generation = Some(generation),
            Some(Detail::ProducerSeq(seq)) => problem.producer_seq = Some(seq),
            Some(Detail::FirstOffset(offset)) => problem.first_offset = Some(offset),
            Some(Detail::CursorOffset(offset)) => problem.offset = Some(offset),
            Some(Detail::Place { line, column }) => {
                (problem.line, problem.column) = (Some(line), Some(column));
            }
            _ => {}
        }
        problem
    }
}

impl From<ErrorReply> for Error {
    fn from(reply: ErrorReply) -> Self {
        reply.error.into()
    }
}

impl From<Problem> for Error {
    fn from(error: Problem) -> Self {
        let kind = match KINDS.iter().find(|(_, name)| *name == error.kind) {
            Some((kind, _)) => *kind,
            None if matches!(&*error.kind, "busy" | "too_slow") => ErrorKind::Unavailable,
            None => ErrorKind::Setup,
        };
        let place = error.line.zip(error.column);
        let detail = (error.count.map(Detail::Count))
            .or(error.generation.map(Detail::Generation))
            .or(error.producer_seq.map(Detail::ProducerSeq))
            .or(error.first_offset.map(Detail::FirstOffset))
            .or(error.offset.map(Detail::CursorOffset))
            .or(place.map(|(line, column)| Detail::Place { line, column }));
        detail
            .into_iter()
            .fold(Self::new(kind, error.message), Self::with_detail)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_rebuilds_the_error_that_the_store_gave() {
        let details = [
            Detail::Count(1),
            Detail::Generation(2),
            Detail::ProducerSeq(3),
            Detail::FirstOffset(4),
            Detail::CursorOffset(7),
            Detail::Place { line: 5, column: 6 },
        ];
        for (kind, _) in KINDS {
            let bare = Error::new(kind, "why");
            let detailed = details.map(|detail| bare.clone().with_detail(detail));
            for sent in detailed.iter().chain([&bare]) {
                let json = serde_json::to_string(&ErrorReply { error: sent.into() }).unwrap();
                let received: ErrorReply = serde_json::from_str(&json).unwrap();
                assert_eq!(&Error::from(received), sent);
            }
        }
    }
}
