//! How a segmented log is opened.

use std::{fmt, sync::Arc, time::Duration};

use crate::{Compaction, Error, FileSystem, OsFileSystem, Result, clock::Clock};

/// When writes are synced to the disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncMode {
    /// Before each commit succeeds. Concurrent writers share a sync.
    #[default]
    Always,
    /// This often. A commit survives a killed process; a power cut may take the latest ones.
    Every(Duration),
    /// On [`sync`](crate::TransactionLog::sync) and at close; otherwise like `Every`.
    Manual,
}

/// Options for [`SegmentedLog::open_with`](crate::SegmentedLog::open_with).
#[derive(Clone)]
pub struct Options {
    pub(super) file_system: Arc<dyn FileSystem>,
    pub(super) clock: Clock,
    pub(super) sync: SyncMode,
    pub(super) segment_bytes: u64,
    pub(super) max_pending_bytes: usize,
    pub(super) background_threads: bool,
    pub(super) schedule: Option<(Duration, Compaction)>,
    pub(super) create: bool,
    pub(super) read_only: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            file_system: Arc::new(OsFileSystem),
            clock: Clock::default(),
            sync: SyncMode::Always,
            segment_bytes: 32 << 20,
            max_pending_bytes: 1 << 30,
            background_threads: true,
            schedule: None,
            create: true,
            read_only: false,
        }
    }
}

impl Options {
    /// Chooses when writes are synced; the default is before each commit.
    #[must_use]
    pub fn sync(mut self, mode: SyncMode) -> Self {
        self.sync = mode;
        self
    }

    /// Starts a new segment once one has this size; the default is 32 MiB. No batch is split.
    #[must_use]
    pub fn segment_bytes(mut self, bytes: u64) -> Self {
        self.segment_bytes = bytes;
        self
    }

    /// Refuses a batch as [`Busy`](crate::ErrorKind::Busy) while this much waits in memory to be
    /// written; the default is 1 GiB.
    #[must_use]
    pub fn max_pending_bytes(mut self, bytes: usize) -> Self {
        self.max_pending_bytes = bytes;
        self
    }

    /// Compacts on a background thread, with a pause of `period` before each round.
    #[must_use]
    pub fn compact_every(mut self, period: Duration, compaction: Compaction) -> Self {
        self.schedule = Some((period, compaction));
        self
    }

    /// With `false`, a directory without a log is [`NotFound`](crate::ErrorKind::NotFound).
    #[must_use]
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// Changes no file, and creates none. It still holds the directory.
    #[must_use]
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// With `false` no thread is started: whoever waits for a commit, or polls it, writes it and
    /// those before it. That blocks, so it is for simulations.
    #[must_use]
    pub fn background_threads(mut self, allowed: bool) -> Self {
        self.background_threads = allowed;
        self
    }

    /// Keeps the log on another file system than the operating system's.
    #[must_use]
    pub fn file_system(mut self, file_system: Arc<dyn FileSystem>) -> Self {
        self.file_system = file_system;
        self
    }

    /// Takes timestamps and the age of deletes from `now`, in milliseconds since the Unix epoch.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        self.clock = Clock::new(now);
        self
    }

    pub(super) fn check(&self) -> Result<()> {
        let timed = self.schedule.is_some() || matches!(self.sync, SyncMode::Every(_));
        if timed && !self.background_threads {
            return Err(Error::invalid(
                "syncing or compacting by interval needs background threads; allow them, or do it by hand",
            ));
        }
        Ok(())
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("sync", &self.sync)
            .field("segment_bytes", &self.segment_bytes)
            .field("schedule", &self.schedule)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}
