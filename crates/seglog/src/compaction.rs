//! What a compaction is asked to do, and what it did.

use std::time::Duration;

/// Options for [`compact`](crate::TransactionLog::compact).
///
/// By default deletes are kept for ever, the segment being written is left alone, and a segment
/// is rewritten only if half of it would go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compaction {
    delete_age: Option<Duration>,
    include_active: bool,
    pub(crate) min_gain_percent: u8,
    pub(crate) memory_limit: usize,
}

impl Default for Compaction {
    fn default() -> Self {
        Self {
            delete_age: None,
            include_active: false,
            min_gain_percent: 50,
            memory_limit: 32 << 20,
        }
    }
}

impl Compaction {
    /// Covers the whole log and leaves nothing that is superseded, whatever it costs.
    pub fn full() -> Self {
        Self::default().include_active(true).min_gain_percent(0)
    }

    /// Drops a delete that is `age` old, once nothing that it supersedes is left.
    ///
    /// [`Duration::ZERO`] means at once, whatever the timestamps and the clock say.
    #[must_use]
    pub fn drop_deletes_older_than(mut self, age: Duration) -> Self {
        self.delete_age = Some(age);
        self
    }

    /// Covers the segment that is being written too, by starting a new one.
    #[must_use]
    pub fn include_active(mut self, include: bool) -> Self {
        self.include_active = include;
        self
    }

    /// Leaves a segment alone unless rewriting it frees this share of its bytes, up to 100.
    #[must_use]
    pub fn min_gain_percent(mut self, percent: u8) -> Self {
        self.min_gain_percent = percent.min(100);
        self
    }

    /// Bounds the memory that holds keys; the default is 32 MiB. More keys take more passes.
    #[must_use]
    pub fn memory_limit(mut self, bytes: usize) -> Self {
        self.memory_limit = bytes;
        self
    }

    /// Whether the segment that is being written is covered.
    pub fn includes_active(&self) -> bool {
        self.include_active
    }

    pub(crate) fn drops_deletes(&self) -> bool {
        self.delete_age.is_some()
    }

    /// Whether a delete made at `timestamp` is old enough to go at `now`, both in milliseconds.
    pub fn delete_has_expired(&self, timestamp: u64, now: u64) -> bool {
        self.delete_age
            .is_some_and(|age| Duration::from_millis(now.saturating_sub(timestamp)) >= age)
    }
}

/// What a compaction did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactionReport {
    /// The log's size when it began.
    pub bytes_before: u64,
    /// The log's size when it ended, with whatever was written meanwhile.
    pub bytes_after: u64,
    /// Entries that it removed, deletes included.
    pub entries_dropped: u64,
    /// Deletes that it removed for their age.
    pub deletes_dropped: u64,
    /// Segments that had nothing live, and went without being read.
    pub segments_removed: u64,
    /// Segments whose live entries it copied.
    pub segments_rewritten: u64,
    /// Segments that it made of those.
    pub segments_written: u64,
}
