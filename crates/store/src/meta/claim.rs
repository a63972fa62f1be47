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
    /// The writer's buffer is the log in `_meta/log/WRITER/`. That makes the claim one of version 2,
    /// so that no release recovers the bucket without those records.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_log: bool,
}

impl envelope::Content for ClaimObject {
    const LATEST: u64 = 2;

    fn format(&self) -> u64 {
        if self.has_log { 2 } else { 1 }
    }
}

impl ClaimObject {
    pub fn new(writer: WriterId, claimed_at: Timestamp, has_log: bool) -> Self {
        Self {
            writer: writer.to_string(),
            claimed_at,
            has_log,
        }
    }

    pub async fn get(bucket: &ReadOnlyBucket, epoch: u64) -> Result<Option<Self>> {
        envelope::get(bucket, &key(epoch)).await
    }

    pub fn is_of(&self, writer: WriterId) -> bool {
        self.writer == writer.to_string()
    }

    /// The writer, if its buffer is in the bucket.
    pub fn log_writer(&self) -> Result<Option<WriterId>> {
        self.has_log.then(|| self.writer.parse()).transpose()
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

/// The latest epoch, and its writer if that has its buffer in the bucket.
pub(crate) async fn to_recover(bucket: &ReadOnlyBucket) -> Result<(u64, Option<WriterId>)> {
    let Some(latest) = latest_epoch(bucket).await? else {
        let message = format!(
            "{} has no {PREFIX}, so there is nothing to recover; check the bucket's address",
            bucket.address()
        );
        return Err(Error::new(ErrorKind::Setup, message));
    };
    // A claim of a later format is refused here, before anything is changed.
    let stored = ClaimObject::get(bucket, latest).await?;
    Ok((latest, stored.map_or(Ok(None), |claim| claim.log_writer())?))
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

/// Like [`has_another_writer`], with the advice that fits that writer.
pub(crate) async fn refusal(bucket: &ReadOnlyBucket) -> Error {
    let Ok((_, Some(_))) = to_recover(bucket).await else {
        return has_another_writer(bucket);
    };
    let message = format!(
        "{} belongs to another writer, which keeps its buffer there; work through `bucketlog serve --buffer \
         bucket`, read it with --bucket-only, or move the buffer out with `bucketlog recover`",
        bucket.address()
    );
    Error::new(ErrorKind::Setup, message)
}
