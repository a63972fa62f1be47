//! Named, append-only stores of JSON records.
//!
//! A push is acknowledged after one local disk sync. Records then move, in compressed batches, to
//! objects in a bucket. Any range reads back by offset, wherever its records are at that moment.
//!
//! ```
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
//! store.flush("visits").await?;
//!
//! let stream = store.get_stream("visits", ReadOptions::default().offset(40).limit(2)).await?;
//! let visits: Vec<Visit> = stream.values().try_collect().await?;
//! assert_eq!(visits, [Visit { page: 40 }, Visit { page: 41 }]);
//! store.close().await?;
//! # Ok(())
//! # }
//! ```
//!
//! - [`SequentialStore`] pushes, flushes, reads, trims and deletes.
//! - [`Embedded`] opens one on a local directory, with any bucket. [`Parts`] takes your own buffer,
//!   reporting, bucket and clock.
//! - [`BucketReader`] reads what is persisted from any other machine.

mod background;
mod bucket_reader;
mod bucket_side;
mod delete;
mod embedded;
mod engine;
mod flush;
mod info;
mod object;
mod open;
mod options;
mod persist;
mod push;
mod read;
mod recover;
mod status;
mod store;
mod trim;
mod verify;

pub use bucket_reader::BucketReader;
pub use bucketlog_buffer::{self as buffer, Pushed};
pub use bucketlog_reporting as reporting;
pub use bucketlog_s3 as bucket;
pub use bucketlog_types::{
    Clock, Codec, Detail, Error, ErrorKind, Generation, ObjectKey, Offset, OffsetRange, Records,
    Result, StoreName, SystemClock, Timestamp, limits,
};
pub use embedded::Embedded;
pub use info::StoreInfo;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use object::fuzz;
pub use open::Parts;
pub use options::{Options, Settings};
pub use push::PushOptions;
pub use read::{Chunk, ReadOptions, RecordStream};
pub use recover::{OnLoss, RecoveredStore, Recovery};
pub use status::{RequestTotals, Status};
pub use store::SequentialStore;
pub use verify::{Fault, Finding, Verification};
