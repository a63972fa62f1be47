//! A transaction log, for state that lives in memory and must come back after a crash.
//!
//! ```
//! use bucketlog_seglog::{MemoryLog, NewEntry, TransactionLog};
//! use std::sync::Arc;
//!
//! let log: Arc<dyn TransactionLog> = Arc::new(MemoryLog::new());
//! log.write(NewEntry::put(b"colour", b"red"))?;
//! assert_eq!(log.fold_left(0, |count, _| count + 1)?, 1);
//! # Ok::<(), bucketlog_seglog::Error>(())
//! ```

mod clock;
mod commit;
mod compaction;
mod cursor;
mod entry;
mod error;
mod follower;
mod format;
mod fs;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzz;
mod log;
mod memory;
mod segmented;
mod state;

pub use commit::{Commit, Completer};
pub use compaction::{Compaction, CompactionReport};
pub use cursor::Cursor;
pub use entry::{Entry, NewEntry, Op, OwnedEntry, Seq};
pub use error::{Error, ErrorKind, Result};
pub use follower::{Follower, Horizon};
pub use fs::{Access, File, FileSystem, OsFileSystem};
#[cfg(feature = "simulation")]
pub use fs::{Fault, FaultyFileSystem};
pub use log::{TransactionLog, Visitor};
pub use memory::MemoryLog;
pub use segmented::{Options, SegmentedLog, SyncMode, TornTail};
pub use state::{Applied, State, StateMachine, StateOptions};

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<std::thread::JoinHandle<()>> {
    let started = std::thread::Builder::new().name(name.into()).spawn(work);
    started.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}")))
}
