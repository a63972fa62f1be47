//! The log on disk.
//!
//! A batch goes from the `queue` through the `engine` to the `writer`, which adds it to the active
//! segment and shows it to readers in the `catalog`. A `scan` reads the segments that the catalog
//! had when it began. The `compactor` replaces sealed segments, and `recovery` opens the log.

mod appender;
mod background;
mod cache;
mod catalog;
mod compactor;
mod copier;
mod directory;
mod engine;
mod open_segment;
mod options;
mod outline;
mod queue;
mod reader;
mod recovery;
mod repair;
mod round;
mod scan;
mod segment;

use std::{fmt, ops::RangeInclusive, path::Path, sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::{
    Commit, Compaction, CompactionReport, Cursor, Horizon, NewEntry, Result, Seq, Tail,
    TransactionLog, Visitor, cursor::drain, log::check_rising,
};
use background::Background;
use directory::Directory;
use engine::Engine;
pub use options::{Options, SyncMode};
pub use recovery::TornTail;
pub use repair::{Damage, Inspection};

/// A [`TransactionLog`] in a directory, which it holds until it is closed or dropped.
///
/// An entry's key and value may take up to 1 GiB. [`size`](TransactionLog::size) counts the
/// segments' committed bytes, and leaves out indexes and space that is written ahead.
pub struct SegmentedLog {
    engine: Arc<Engine>,
    torn_tail: Option<TornTail>,
    /// None once it is closed.
    held: Mutex<Option<Held>>,
}

struct Held {
    background: Background,
    _directory_lock: Box<dyn Send + Sync>,
}

impl SegmentedLog {
    /// Opens the log in `dir`, or creates one there.
    ///
    /// # Errors
    ///
    /// `InUse` if the directory is held, `Damaged` or `UnknownFormat` for what is in it, and
    /// `DiskFull` or `Io`.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// Like [`open`](Self::open), with options.
    ///
    /// # Errors
    ///
    /// Also `InvalidInput` for options that contradict each other, and `NotFound` if there is no
    /// log and none may be created.
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        options.check()?;
        let (directory, lock) = Directory::lock(dir.as_ref(), &options)?;
        let (catalog, writer, torn_tail) = recovery::recover(directory, &options)?;
        let engine = Engine::new(catalog, writer, options);
        let mut background = Background::default();
        let started = background.start(&engine);
        let log = Self {
            engine,
            torn_tail,
            held: Mutex::new(Some(Held {
                background,
                _directory_lock: lock,
            })),
        };
        started.map(|()| log)
    }

    /// What opening found after the last whole batch, and left out of the log.
    pub fn torn_tail(&self) -> Option<&TornTail> {
        self.torn_tail.as_ref()
    }

    /// How many segments the log has.
    pub fn segment_count(&self) -> usize {
        self.engine.catalog.look(|view| view.manifest.ids().count())
    }

    /// The outcome of the latest round of [`Options::compact_every`], if there has been one.
    pub fn last_scheduled_compaction(&self) -> Option<Result<CompactionReport>> {
        self.engine.last_scheduled.lock().clone()
    }
}

impl TransactionLog for SegmentedLog {
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit> {
        self.engine.submit(batch, None)
    }

    fn submit_with_tail(&self, batch: &[NewEntry<'_>], tail: Tail) -> Result<Commit> {
        self.engine.submit(batch, Some(tail))
    }

    fn scan(&self, range: RangeInclusive<Seq>, visit: &mut Visitor<'_>) -> Result<()> {
        drain(&mut self.engine.catalog.scan(range)?, visit)
    }

    fn next_seq(&self) -> Seq {
        self.engine.next_seq()
    }

    fn size(&self) -> u64 {
        self.engine.catalog.look(|view| view.size())
    }

    fn compact(&self, options: &Compaction) -> Result<CompactionReport> {
        compactor::compact(&self.engine, options)
    }

    fn scan_each(&self, seqs: &[Seq], visit: &mut Visitor<'_>) -> Result<()> {
        check_rising(seqs)?;
        let (Some(&first), Some(&last)) = (seqs.first(), seqs.last()) else {
            return Ok(());
        };
        self.engine
            .catalog
            .scan(first..=last)?
            .visit_each(seqs, visit)
    }

    fn entries(&self, range: RangeInclusive<Seq>) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(self.engine.catalog.scan(range)?))
    }

    fn wait_for(&self, seq: Seq, timeout: Duration) -> Result<bool> {
        self.engine.catalog.wait_for(seq, timeout)
    }

    fn drop_before(&self, seq: Seq) -> Result<()> {
        compactor::drop_before(&self.engine, seq)
    }

    fn horizon(&self) -> Result<Horizon> {
        Ok(self.engine.catalog.look(|view| view.manifest.horizon))
    }

    fn sync(&self) -> Result<()> {
        self.engine.sync()
    }

    fn resume(&self) -> Result<()> {
        self.engine.resume()
    }

    fn close(&self) -> Result<()> {
        let mut held = self.held.lock();
        let Some(held) = held.take() else {
            return Ok(());
        };
        self.engine.begin_closing();
        held.background.stop();
        self.engine.finish_closing()
    }
}

impl Drop for SegmentedLog {
    fn drop(&mut self) {
        // A caller who needs to know how that went calls `close` first.
        let _ = self.close();
    }
}

impl fmt::Debug for SegmentedLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dir = &self.engine.catalog.directory.path;
        f.debug_struct("SegmentedLog")
            .field("dir", dir)
            .finish_non_exhaustive()
    }
}
