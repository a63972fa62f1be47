//! A transaction log, for state that lives in memory and must come back after a crash.
//!
//! Once a write has succeeded it survives a killed process and a power cut. A batch is there whole
//! or not at all. Damage is reported with its place, and is never skipped or returned as data.
//!
//! ```
//! use bucketlog_seglog::{Compaction, NewEntry, SegmentedLog, TransactionLog};
//!
//! # let dir = tempfile::tempdir()?;
//! let log = SegmentedLog::open(&dir)?;
//! log.write(NewEntry::put(b"colour", b"red"))?;
//! let seq = log.write(NewEntry::put(b"colour", b"green"))?;
//! log.compact(&Compaction::full())?;
//! drop(log);
//!
//! let log = SegmentedLog::open(&dir)?;
//! assert_eq!(log.fold_left(0, |count, _| count + 1)?, 1);
//! assert_eq!(log.get(seq)?.map(|entry| entry.value), Some(b"green".to_vec()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! | For | See |
//! |---|---|
//! | Writing, reading and compacting | [`TransactionLog`], [`Commit`], [`Compaction`] |
//! | The log on disk, and one in memory | [`SegmentedLog`], [`Options`], [`MemoryLog`] |
//! | State that is replayed from a log | [`StateMachine`], [`State`] |
//! | Keeping up with a log | [`Follower`] |
//! | Testing a log of your own | `contract`, behind the feature of that name |
//! | Testing under faults and power cuts | `FaultyFileSystem`, behind the feature `simulation` |

mod clock;
mod commit;
mod compaction;
#[cfg(feature = "contract")]
pub mod contract;
mod cursor;
mod entry;
mod error;
mod follower;
mod format;
mod fs;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzz;
mod horizon;
mod log;
mod memory;
mod segmented;
mod state;
mod tail;
mod threads;

pub use bytes::Bytes;
pub use commit::{Commit, Completer};
pub use compaction::{Compaction, CompactionReport};
pub use cursor::Cursor;
pub use entry::{Entry, NewEntry, Op, OwnedEntry, Seq};
pub use error::{Error, ErrorKind, Result};
pub use follower::Follower;
pub use fs::{Access, File, FileSystem, OsFileSystem};
#[cfg(feature = "simulation")]
pub use fs::{Fault, FaultyFileSystem};
pub use horizon::Horizon;
pub use log::{TransactionLog, Visitor};
pub use memory::MemoryLog;
pub use segmented::{Damage, Inspection, Options, SegmentedLog, SyncMode, TornTail};
pub use state::{Applied, State, StateMachine, StateOptions};
pub use tail::Tail;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guides/transaction-log.md")]
struct Guide;
