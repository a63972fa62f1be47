//! `_meta/writer/EPOCH`: a writer's claim on the bucket. The highest epoch holds.

use bucketlog_types::{Error, ErrorKind, Result, Timestamp, WriterId};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{envelope, format};
use crate::read_only::ReadOnlyBucket;

pub(crate) const PREFIX: &str = "_meta/writer/";

#[derive(Serialize, Deserialize)]
pub(crate) struct ClaimObject {
    writer: String,
    claimed_at: Timestamp,
}

impl envelope::Content for ClaimObject {}

impl ClaimObject {
    pub fn new(writer: WriterId, claimed_at: Timestamp) -> Self {
        Self {
            writer: writer.to_string(),
            claimed_at,
        }
    }

    pub async fn get(bucket: &ReadOnlyBucket, epoch: u64) -> Result<Option<Self>> {
        envelope::get(bucket, &key(epoch)).await
    }

    pub fn is_of(&self, writer: WriterId) -> bool {
        self.writer == writer.to_string()
    }

    pub fn encode(&self, epoch: u64) -> Result<Bytes> {
        envelope::encode(&key(epoch), self)
    }
}

pub(crate) fn key(epoch: u64) -> String {
    format!("{PREFIX}{epoch:020}")
}

/// Gives `None` if no writer has ever written to the bucket.
pub(crate) async fn latest_epoch(bucket: &ReadOnlyBucket) -> Result<Option<u64>> {
    let epochs = numbers(bucket).await?.into_iter();
    Ok(epochs.filter(|epoch| *epoch < format::MARKS_FROM).max())
}

/// The epochs of all claims, and the numbers of the [format marks](format) among them.
pub(super) async fn numbers(bucket: &ReadOnlyBucket) -> Result<Vec<u64>> {
    let listed = bucket.list_all(PREFIX).await?;
    let epochs = listed
        .iter()
        .filter_map(|object| object.key.strip_prefix(PREFIX)?.parse::<u32>().ok());
    Ok(epochs.map(u64::from).collect())
}

pub(crate) fn has_another_writer(bucket: &ReadOnlyBucket) -> Error {
    let message = format!(
        "{} belongs to another writer; use its directory or another prefix, read it with --bucket-only, \
         or take it over with `bucketlog recover`",
        bucket.address()
    );
    Error::new(ErrorKind::Setup, message)
}
