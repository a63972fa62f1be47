//! What a verification or a recovery finds wrong with an object.

use std::fmt;

use bucketlog_types::{Error, ObjectKey, StoreName};
use serde::{Deserialize, Serialize};

use crate::{meta::CursorsMeta, object};

/// One thing that is wrong in the bucket.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What kind of thing.
    pub fault: Fault,
    /// The object's key.
    pub key: String,
    /// One line that names the object and says more.
    pub message: String,
}

/// What can be wrong with an object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fault {
    /// It is not as it was written.
    Damaged,
    /// It should be in the bucket, and is not.
    Missing,
    /// It is in the bucket, and no part of any store.
    Unlisted,
    /// Something else, or a kind that a later release has reported. The message says what it is.
    #[serde(other)]
    Other,
}

impl Finding {
    pub(crate) fn damaged(key: &ObjectKey, cause: &Error) -> Self {
        Self {
            fault: Fault::Damaged,
            key: key.to_string(),
            message: cause.to_string(),
        }
    }

    pub(crate) fn missing(key: &ObjectKey) -> Self {
        Self {
            fault: Fault::Missing,
            key: key.to_string(),
            message: object::missing(key).to_string(),
        }
    }

    pub(crate) fn of_cursors(store: &StoreName, fault: Fault, message: impl fmt::Display) -> Self {
        Self {
            fault,
            key: CursorsMeta::prefix(store),
            message: message.to_string(),
        }
    }

    pub(crate) fn unlisted(key: impl fmt::Display) -> Self {
        let key = key.to_string();
        let message = format!(
            "object {} is unlisted: no part of the store; move it away once you have looked at it",
            key.escape_debug()
        );
        Self {
            fault: Fault::Unlisted,
            key,
            message,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
