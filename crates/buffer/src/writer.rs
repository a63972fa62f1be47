//! Who a buffer is, and which bucket it writes to.

use bucketlog_types::{Error, ErrorKind, Result, WriterId};
use serde::{Deserialize, Serialize};

/// A buffer as the writer of a bucket.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Writer {
    /// Drawn when the buffer was created.
    pub id: WriterId,
    /// Its bucket, from the first write on.
    pub claim: Option<Claim>,
}

impl Writer {
    /// A writer with no bucket yet.
    pub fn new(id: WriterId) -> Self {
        Self { id, claim: None }
    }

    /// Records the first claim, or the loss of the one that is held. A lost one stays lost.
    ///
    /// # Errors
    ///
    /// `Setup` if another claim is held.
    pub fn set_claim(&mut self, claim: &Claim) -> Result<()> {
        let held = self.claim.get_or_insert_with(|| claim.clone());
        if (&held.bucket, held.epoch) != (&claim.bucket, claim.epoch) {
            return Err(Error::new(
                ErrorKind::Setup,
                format!(
                    "this buffer already writes to {}; use a new directory or database",
                    held.bucket
                ),
            ));
        }
        held.lost |= claim.lost;
        Ok(())
    }
}

/// A writer's hold on a bucket.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// The bucket's address.
    pub bucket: String,
    /// Which of the bucket's writers this is, from 1.
    pub epoch: u64,
    /// Whether a later writer has taken the bucket over.
    pub lost: bool,
}

impl Claim {
    /// A claim that holds.
    pub fn new(bucket: impl Into<String>, epoch: u64) -> Self {
        Self {
            bucket: bucket.into(),
            epoch,
            lost: false,
        }
    }

    /// The refusal of a change, once the claim on `bucket` is lost.
    pub fn taken_over(bucket: &str) -> Error {
        let message = format!(
            "another writer has taken over the bucket ({bucket}), so this one changes nothing any more; \
             its buffered records can still be read, and pushed to the new writer"
        );
        Error::new(ErrorKind::Setup, message)
    }
}
