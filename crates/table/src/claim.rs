//! Claims settle what a table's next step is, where writers could want steps with different keys.

use bucketlog::{Error, ErrorKind, Result, Timestamp, bucket::Put};
use serde::{Deserialize, Serialize};

use crate::{
    folder::{Folder, decode, encode},
    name::{FileName, Place},
};

/// Claims lie outside the stores' folders, where a reader would trip over them. No store has this name.
const CLAIMS: &str = "_claims";

/// What is to follow the table's end at some place.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Claim {
    File(FileClaim),
    /// A Delta table's log. It is never released, so that a release without Delta tables refuses the folder.
    Delta {
        is_delta: bool,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FileClaim {
    pub file: FileName,
    pub store_created_at: Timestamp,
}

impl Claim {
    /// Claims the place `after`, and gives the claim that holds. `None` if another's is released already.
    pub async fn make(self, folder: &Folder, after: Place) -> Result<Option<Self>> {
        let key = key(folder, after);
        if folder.bucket.put_new(&key, encode(&self)?.into()).await? == Put::Created {
            return Ok(Some(self));
        }
        let Some(stored) = folder.bucket.get(&key, None).await? else {
            return Ok(None);
        };
        let held = decode::<Self>(&stored, &address(folder, after))?;
        match held.filter(|held| held.may_stand_beside(&self, after)) {
            Some(held) => Ok(Some(held)),
            None => {
                let address = address(folder, after);
                let message = format!("{address} does not belong to this store's table; remove it");
                Err(Error::new(ErrorKind::Setup, message))
            }
        }
    }

    fn may_stand_beside(&self, ours: &Self, after: Place) -> bool {
        let (Self::File(held), Self::File(ours)) = (self, ours) else {
            return true;
        };
        let (their_file, our_file) = (&held.file, &ours.file);
        // Such a claim is left from a table that was removed, of a store that is gone.
        let is_foreign = their_file.start == our_file.start && their_file.date != our_file.date
            || their_file.start.generation == our_file.start.generation
                && held.store_created_at != ours.store_created_at;
        their_file.start >= after
            && FileName::parse(&their_file.to_string()).is_some()
            && !is_foreign
    }

    /// Removes the claim of a place that has its file.
    pub async fn release(folder: &Folder, after: Place) {
        folder.tidy(&[key(folder, after)]).await;
    }

    /// The error for a writer who wants the other kind of table than this claim begins.
    pub fn refusal(&self, folder: &Folder, after: Place) -> Error {
        let (kind, flag) = match self {
            Self::File(_) => ("plain", "without"),
            Self::Delta { .. } => ("Delta", "with"),
        };
        let message = format!(
            "a {kind} table was begun at {}; go on {flag} --delta, or remove {} if that table is gone",
            folder.address(),
            address(folder, after)
        );
        Error::new(ErrorKind::Setup, message)
    }
}

fn key(folder: &Folder, after: Place) -> String {
    format!("{CLAIMS}/{}/{after}", folder.store)
}

fn address(folder: &Folder, after: Place) -> String {
    format!("{}/{}", folder.bucket.address(), key(folder, after))
}
