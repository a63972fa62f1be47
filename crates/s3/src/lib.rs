//! Where bucketlog keeps its objects.
//!
//! [`Bucket`] is the little that bucketlog asks of object storage. [`DirectoryBucket`] keeps
//! objects as files, and [`MemoryBucket`] keeps them for the length of a test.
//!
//! ```
//! use bucketlog_s3::{Bucket, MemoryBucket, Put};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> bucketlog_types::Result<()> {
//! let bucket = MemoryBucket::new();
//! assert_eq!(bucket.put_new("events/1", "hello".into()).await?, Put::Created);
//! assert_eq!(bucket.put_new("events/1", "other".into()).await?, Put::AlreadyExists);
//! assert_eq!(bucket.get("events/1", Some(1..4)).await?, Some("ell".into()));
//! # Ok(())
//! # }
//! ```

mod bucket;
#[cfg(feature = "contract")]
pub mod contract;
mod directory;
mod key;
mod memory;

pub use bucket::{Bucket, Listed, MAX_DELETE_KEYS, Page, Put};
pub use directory::DirectoryBucket;
pub use memory::MemoryBucket;
