//! A [transaction log](bucketlog_seglog::TransactionLog) in a [bucket](bucketlog_s3::Bucket).
//!
//! Once a write has succeeded it is in the bucket, and whoever opens the log next finds it: after a
//! crash, on another machine, or while this writer still runs. Opening ousts the writer before.
//!
//! ```
//! use std::sync::Arc;
//!
//! use bucketlog_s3::MemoryBucket;
//! use bucketlog_seglog::{NewEntry, TransactionLog};
//! use bucketlog_slotlog::{Options, SlotLog};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let bucket = Arc::new(MemoryBucket::new());
//! let first = SlotLog::open(bucket.clone(), "logs/colours", Options::default()).await?;
//! let seq = first.submit(&[NewEntry::put(b"colour", b"red")])?.await?;
//!
//! let second = SlotLog::open(bucket, "logs/colours", Options::default()).await?;
//! assert_eq!(second.get(seq)?.map(|entry| entry.value), Some(b"red".to_vec()));
//! assert!(first.submit(&[NewEntry::put(b"colour", b"green")])?.await.is_err());
//! # Ok(second.shutdown().await?)
//! # }
//! ```
//!
//! The writes of one interval share a *slot*: a numbered object that is created and never
//! overwritten. Each writer has an *epoch* of slots, and its successor ends that epoch with a
//! *marker* in its first free slot. A *checkpoint* stands for all slots before it. The entries are
//! also held in memory, so the log suits what fits there. The project's `docs/internals/slotlog.md` has the
//! format, and why it holds.

mod checkpoints;
mod contents;
mod folder;
mod format;
mod log;
mod looks;
mod options;
mod queue;
mod shared;
mod takeover;
mod tasks;

pub use bucketlog_s3 as bucket;
pub use bucketlog_seglog as seglog;
pub use bucketlog_types::{Clock, Error, ErrorKind, ManualClock, Result, Timestamp};
pub use log::SlotLog;
pub use options::Options;

/// How many logs can [share](SlotLog::lane) one's slots, with that one counted.
pub const LANES: usize = 4;
