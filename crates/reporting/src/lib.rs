//! The catalog of what is persisted: each store's objects, count, fields and usage.
//!
//! [`Reporting`] is the trait. [`LocalReporting`] is state replayed from a transaction log. Apart
//! from the bytes downloaded, all of it can be rebuilt from the bucket.
//!
//! ```
//! use bucketlog_reporting::{LocalReporting, PersistedObject, Progress, Reporting};
//! use bucketlog_types::{FieldSet, ObjectKey, Offset, Timestamp};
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

#[cfg(feature = "contract")]
pub mod contract;
#[cfg(feature = "local")]
mod local;
mod reporting;
mod summary;

#[cfg(feature = "local")]
pub use local::LocalReporting;
pub use reporting::Reporting;
pub use summary::{PersistedObject, Progress, StoreSummary};
