//! Named, append-only stores of JSON records.
//!
//! A push is acknowledged after one local disk sync, or [with no disk](Diskless) after one put. Records then
//! move, in compressed batches, to objects in a bucket.
//! Any range reads back by offset, wherever its records are at that moment.
//!
//! ```
//! use std::time::Duration;
//!
//! use bucketlog::{ReadOptions, SequentialStore};
//! use futures_util::TryStreamExt;
//! use serde::{Deserialize, Serialize};
//!
//! #[derive(Serialize, Deserialize, Debug, PartialEq)]
//! struct Visit {
//!     page: u32,
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let store = SequentialStore::open(dir.path()).await?;
//! store.push_values("visits", (0..100).map(|page| Visit { page })).await?;
//!
//! let stream = store.get_stream("visits", ReadOptions::default().offset(40).limit(2)).await?;
//! let visits: Vec<Visit> = stream.values().try_collect().await?;
//! assert_eq!(visits, [Visit { page: 40 }, Visit { page: 41 }]);
//!
//! // Moves what is still buffered to the bucket, and closes.
//! store.shutdown(Duration::from_secs(30)).await?;
//! # Ok(())
//! # }
//! ```
//!
//! - [`SequentialStore`] pushes, flushes, reads, trims and deletes, and keeps
//!   [cursors](SequentialStore::cursors).
//! - [`ReadOptions`] find records by offset, by time, and by content with a [`Filter`].
//! - A [`Rule`] gives some of the stores their own codec, flush age or retention.
//! - [`Embedded`] opens one on a local directory, with the bucket at any address. [`Parts`] takes
//!   your own [`buffer`], [`reporting`], [`bucket`] and [`Clock`].
//! - [`Diskless`] opens one that keeps its buffer in the bucket too, and nothing on this machine.
//! - [`BucketReader`] reads what is persisted from any other machine.
//! - [`ReadStores`] and [`ChangeStores`] let one function work on any of these, and on a client of a server.
//!
//! # When a push fails
//!
//! The [`ErrorKind`] says what to do. Only after [`OutcomeUnknown`](ErrorKind::OutcomeUnknown), or a
//! dropped future, may the records have been stored. A [producer](PushOptions::producer) can repeat
//! even those pushes:
//!
//! ```
//! use bucketlog::{PushOptions, Records, SequentialStore};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! # let store = SequentialStore::open(dir.path()).await?;
//! let records = Records::parse(r#"{"order":7}"#)?;
//! let once = PushOptions::default().producer("till-3", 0);
//! let first = store.push_with("orders", records.clone(), once.clone()).await?;
//! let again = store.push_with("orders", records, once).await?;
//! assert!(again.repeated && again.offset == first.offset);
//! assert_eq!(store.info("orders").await?.count, 1);
//! # Ok(store.shutdown(std::time::Duration::from_secs(30)).await?)
//! # }
//! ```
//!
//! # Features
//!
//! `aws`, which is on by default, adds `s3://` buckets. Without it the AWS SDK is not built. `config-file`
//! adds `ConfigFile`, which loads a `bucketlog.toml`.

// The parts, each with its own state. `docs/internals/architecture.md` says which may use which.
mod across;
mod clean;
mod config;
mod cursors;
mod damage;
mod fence;
mod index;
mod indexer;
mod inspect;
mod merge;
mod persist;
mod push;
mod read;
mod recent;
mod reconcile;
mod rulebook;
mod schedule;
mod steady;
mod upkeep;

// What the parts share: the stored formats, and their ways to the buffer, reporting and the bucket.
mod bucket_log;
mod catalog;
mod declaration;
mod memory_bound;
mod meta;
mod metered;
mod object;
mod object_check;
mod read_only;
mod rules;
mod second_look;
mod states;
mod survey;
mod timeline;
mod token;

// The public face.
mod bucket_reader;
#[cfg(feature = "config-file")]
mod config_file;
mod diskless;
mod embedded;
mod finding;
mod options;
mod parts;
mod recover;
mod status;
mod store;
mod wiring;

pub use async_trait::async_trait;
pub use bucketlog_buffer::{self as buffer, seglog};
use bucketlog_query::resources::{MemoryAccount, ReadMemory, Reservation};
pub use bucketlog_query::{
    self as query, ChangeStores, Chunk, Counts, CursorOptions, Envelope, Filter, Grouping,
    HistogramOptions, ListOptions, MergedStream, PushOptions, ReadOptions, ReadStores, Record,
    RecordStream, StoreCursors, StoreSet,
};
pub use bucketlog_reporting as reporting;
pub use bucketlog_s3 as bucket;
pub use bucketlog_types::{
    BadRecord, Bytes, Clock, Codec, ColumnType, Cursor, CursorName, Detail, Error, ErrorKind,
    Fault, FieldSet, Finding, Generation, Histogram, Indexed, Inherited, ManualClock, Merged,
    ObjectKey, Offset, OffsetRange, Problem, Pushed, Records, RecordsBuilder, Result, StoreInfo,
    StoreName, StoreRules, SystemClock, Timestamp, Verification, WriterId, limits,
};
pub use futures_util::Stream;

pub use bucket_reader::BucketReader;
#[cfg(feature = "config-file")]
pub use config_file::{Config, ConfigFile};
pub use declaration::{Configuration, Declaration};
pub use diskless::Diskless;
pub use embedded::Embedded;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzz {
    pub use crate::{index::fuzz::index, object::fuzz::object};
}
pub use options::{Options, Settings};
pub use parts::Parts;
pub use reconcile::{OnLoss, RecoveredStore, Recovery};
pub use rules::{NOTICE, Pattern, Rule, TableLag, TableProgress};
pub use status::{RequestTotals, Status};
pub use store::SequentialStore;
pub use token::{Right, TokenHash};
