//! What a verification, a merge or an update of an index reports.

use std::fmt;

use serde::{Deserialize, Serialize};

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

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Finding {
    /// A finding about the object at `key`.
    pub fn new(fault: Fault, key: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self {
            fault,
            key: key.to_string(),
            message: message.to_string(),
        }
    }
}

/// What a verification read, and what it found wrong.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Verification {
    /// The stores that it read.
    pub stores: u64,
    /// Their objects.
    pub objects: u64,
    /// Their records.
    pub records: u64,
    /// Everything that is wrong.
    pub findings: Vec<Finding>,
    /// The objects whose records a merged one has too. They do no harm, and a
    /// merge removes them.
    #[serde(default)]
    pub covered: u64,
}

impl Verification {
    /// Adds what the verification of other stores found.
    pub fn add(&mut self, other: Self) {
        self.stores += other.stores;
        self.objects += other.objects;
        self.records += other.records;
        self.findings.extend(other.findings);
        self.covered += other.covered;
    }
}

/// What a merge did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Merged {
    /// The small objects that it removed.
    pub removed: u64,
    /// The objects that it wrote in their place.
    pub written: u64,
    /// The damaged and missing objects that it met, and left as they are.
    pub findings: Vec<Finding>,
}

/// A store's index, once it has been brought up to date.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Indexed {
    /// The offset that it reaches.
    pub indexed: u64,
    /// The size of its files.
    pub index_bytes: u64,
    /// How many of its segments had a missing or damaged file, and were built anew.
    pub mended: u64,
    /// The keys of the objects that this call could not index, since they are damaged or missing.
    pub damaged_objects: Vec<String>,
}

impl Indexed {
    /// An index that needed no mending.
    pub fn new(indexed: crate::Offset, index_bytes: u64) -> Self {
        Self {
            indexed: indexed.get(),
            index_bytes,
            mended: 0,
            damaged_objects: Vec::new(),
        }
    }

    /// What to tell the operator about one of [`damaged_objects`](Self::damaged_objects).
    pub fn warning(store: &str, key: &str) -> String {
        format!(
            "object {key} is damaged, so every search will read it; once it is mended, run `bucketlog index {store} --drop` and index again"
        )
    }
}
