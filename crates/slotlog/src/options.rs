//! How a log is opened.

use std::{fmt, sync::Arc, time::Duration};

use bucketlog_seglog::Compaction;
use bucketlog_types::{Clock, SystemClock};

/// Options for [`SlotLog::open`](crate::SlotLog::open). They may differ each time.
#[derive(Clone)]
pub struct Options {
    pub(crate) interval: Duration,
    pub(crate) patience: Duration,
    pub(crate) max_waiting_bytes: usize,
    pub(crate) checkpoint_age: Duration,
    pub(crate) compaction: Option<Compaction>,
    pub(crate) clock: Arc<dyn Clock>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            interval: Duration::from_millis(100),
            patience: Duration::from_secs(10),
            max_waiting_bytes: 256 << 20,
            checkpoint_age: Duration::from_secs(300),
            compaction: None,
            clock: Arc::new(SystemClock),
        }
    }
}

impl Options {
    /// The least time between the puts of two slots. The default is 100 ms.
    ///
    /// A write after a quiet spell goes at once, and so does a slot that has reached 256 KiB.
    #[must_use]
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// How long a slot's put is tried before its writes fail, and a second more for each MiB that is
    /// under way. The default is 10 seconds.
    #[must_use]
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Refuses writes as `Busy` while this much is not yet in the bucket. The default is 256 MiB.
    #[must_use]
    pub fn max_waiting_bytes(mut self, bytes: usize) -> Self {
        self.max_waiting_bytes = bytes;
        self
    }

    /// Puts a checkpoint at the latest this long after a write. The default is 5 minutes.
    #[must_use]
    pub fn checkpoint_age(mut self, age: Duration) -> Self {
        self.checkpoint_age = age;
        self
    }

    /// Compacts every lane before each checkpoint. What was superseded then leaves the bucket within
    /// the [age](Self::checkpoint_age) of a checkpoint.
    #[must_use]
    pub fn compact_for_checkpoints(mut self, compaction: Compaction) -> Self {
        self.compaction = Some(compaction);
        self
    }

    /// Dates the entries by `clock`, in place of the system's. Nothing else rests on it.
    #[must_use]
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.clock = clock;
        self
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("interval", &self.interval)
            .field("patience", &self.patience)
            .finish_non_exhaustive()
    }
}
