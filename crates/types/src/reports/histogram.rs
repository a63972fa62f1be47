//! A store's records over time.

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// How many records were pushed in each of some equal stretches of time.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Histogram {
    /// When the first stretch begins: a multiple of `step_ms`.
    pub start: Timestamp,
    /// The length of each stretch.
    pub step_ms: u64,
    /// The records of each stretch, oldest first. It is empty if the period and the store leave no time between them.
    pub counts: Vec<u64>,
    /// How many records were spread evenly between two known times. With 0, the counts are exact.
    pub estimated: u64,
}
