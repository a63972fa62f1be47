//! What one compaction leaves for the next.

use crate::{Compaction, Seq};

/// All that a round's outcome depends on, but for the time.
#[derive(PartialEq)]
pub struct Round {
    pub options: Compaction,
    pub sealed: Vec<u64>,
    pub start: Seq,
    /// The active segment's id, and its count of puts and deletes.
    pub active: Option<(u64, u64)>,
}
