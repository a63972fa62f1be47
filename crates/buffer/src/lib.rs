//! Holds acknowledged records, in batches, until they are in the bucket.
//!
//! Each store has one *open* batch, which pushes go into, and any number of *sealed* ones, whose
//! ranges never change. A sealed batch is *emptied* once its records are safe elsewhere. The buffer
//! is the authority on generations, offsets and seals.
//!
//! [`Buffer`] is the trait. `LocalBuffer` keeps the records in a transaction log.
//!
//! ```
//! use std::sync::Arc;
//!
//! use bucketlog_buffer::{Buffer, Limits, LocalBuffer, Push, Records, SystemClock};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let buffer = LocalBuffer::open(dir.path(), Arc::new(SystemClock)).await?;
//! let events = "events".parse()?;
//! buffer.push(&events, &Push::from(Records::parse(r#"{"id":1}"#)?), Limits::default()).await?;
//!
//! buffer.prepare_to_persist(&events).await?;
//! for batch in buffer.get_prepared(Some(&events), 10).await? {
//!     let contents = buffer.get_contents(&batch.key).await?.ok_or("emptied by another")?;
//!     assert_eq!(contents.blocks[0].block.bytes, "{\"id\":1}\n");
//!     // Once the records are safe elsewhere:
//!     buffer.empty(&batch.key).await?;
//! }
//! buffer.close().await?;
//! # Ok(())
//! # }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `local`, by default | `LocalBuffer`, and the crate `seglog`, for putting it on a log of your own |
//! | `contract` | `contract::check`, the tests that a [`Buffer`] of your own must pass |

mod batch;
mod buffer;
#[cfg(feature = "contract")]
pub mod contract;
mod cursors;
mod limits;
#[cfg(feature = "local")]
mod local;
mod lock;
mod producer;
mod push;
mod store_state;
mod transition;
mod writer;

pub use async_trait::async_trait;
#[cfg(feature = "local")]
pub use bucketlog_seglog as seglog;
pub use bucketlog_types::{
    Block, Bytes, Clock, Codec, CursorName, Detail, Error, ErrorKind, FieldSet, Generation,
    ManualClock, ObjectKey, Offset, OffsetRange, Records, Result, StoreName, SystemClock,
    Timestamp, WriterId,
};

pub use batch::{Backlog, BufferedBlock, Contents, Prepared};
pub use bucketlog_types::{Inherited, Pushed};
pub use buffer::{Buffer, Feed, KeepCursors};
pub use cursors::{CursorChange, CursorSet};
pub use limits::Limits;
#[cfg(feature = "local")]
pub use local::{LocalBuffer, LocalOptions, Reserve, SetAside, Tenure};
pub use lock::{Lease, Lock};
pub use producer::{MAX_PRODUCERS, PRODUCER_EXPIRY, ProducerMark, ProducerStamp, ProducerSweep};
pub use push::Push;
pub use store_state::{Cleanup, StoreState};
pub use transition::{BeforePush, Transition};
pub use writer::{Claim, Writer};
