//! What the store needs to know of tables, which another crate keeps.

use std::{fmt::Debug, panic::RefUnwindSafe};

use async_trait::async_trait;
use bucketlog_buffer::StoreState;
use bucketlog_types::{Offset, Result};

/// Tells how far a store's [table](crate::Rule::table) has come, so that retention can wait for it.
///
/// The crate `bucketlog-table` implements it. It is unwind-safe because the [`Options`](crate::Options)
/// that hold it are.
#[async_trait]
pub trait TableProgress: Debug + Send + Sync + RefUnwindSafe {
    /// The offset below which the table at `address` needs no more records of the store in `state`.
    ///
    /// # Errors
    ///
    /// If the table cannot be looked at. Retention then drops nothing, and asks again later.
    async fn end(&self, address: &str, state: &StoreState) -> Result<Offset>;
}
