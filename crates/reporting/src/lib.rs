//! The catalog of what is persisted: each store's objects, count, fields and usage.
//!
//! [`Reporting`] is the trait. `LocalReporting` is state replayed from a transaction log. Apart
//! from the bytes downloaded, all of it can be rebuilt from the bucket.
//!
//! ```
//! use bucketlog_reporting::{
//!     FieldSet, LocalReporting, ObjectKey, Offset, PersistedObject, Progress, Reporting, Timestamp,
//! };
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let reporting = LocalReporting::open(dir.path()).await?;
//! let key: ObjectKey = "events/00000000000000000001-00000000000000000010".parse()?;
//!
//! assert_eq!(reporting.before_persist(&key).await?, Progress::Pending { committed: Offset::ZERO });
//! let object = PersistedObject::new(key.clone(), 512, Timestamp::default());
//! reporting.after_persist(&object, &FieldSet::from_parts(["id"], false)).await?;
//!
//! let summary = reporting.get_store(&key.store).await?.ok_or("no such store")?;
//! assert_eq!((summary.persisted.get(), summary.stored_bytes), (10, 512));
//! # Ok(())
//! # }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `local`, by default | `LocalReporting`, and the crate `seglog`, for putting it on a log of your own |
//! | `contract` | `contract::check`, the tests that a [`Reporting`] of your own must pass |

#[cfg(feature = "contract")]
pub mod contract;
#[cfg(feature = "local")]
mod local;
mod reporting;
mod summary;

pub use async_trait::async_trait;
#[cfg(feature = "local")]
pub use bucketlog_seglog as seglog;
pub use bucketlog_types::{
    Clock, Detail, Error, ErrorKind, FieldSet, Generation, ObjectKey, Offset, OffsetRange, Result,
    StoreName, Timestamp, WriterId,
};

#[cfg(feature = "local")]
pub use local::{LocalOptions, LocalReporting};
pub use reporting::Reporting;
pub use summary::{PersistedObject, Progress, StoreSummary};
