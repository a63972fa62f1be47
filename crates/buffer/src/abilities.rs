//! What a buffer may offer beyond [`Buffer`](crate::Buffer): one small trait for each ability.

use std::{fmt, time::Duration};

use async_trait::async_trait;
use bucketlog_types::{Generation, Result, StoreName};

use crate::StoreState;

/// The optional traits that a buffer implements. Their calls keep the contract of
/// [`Buffer`](crate::Buffer), and each trait says what a store does without it.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Abilities<'a> {
    /// Deleting one generation, and no other.
    pub delete_generation: Option<&'a dyn DeleteGeneration>,
    /// Listing the stores that exist.
    pub list_live: Option<&'a dyn ListLive>,
}

/// Without it, two deletes that race may both answer that the store existed.
#[async_trait]
pub trait DeleteGeneration: Send + Sync {
    /// Like [`Buffer::end_generation`](crate::Buffer::end_generation), but only if `generation` is
    /// live. Tells whether this call ended it.
    async fn delete_generation(
        &self,
        store: &StoreName,
        generation: Generation,
        settle: Duration,
    ) -> Result<bool>;
}

/// Without it, whatever goes through all stores also pages through the deleted ones.
#[async_trait]
pub trait ListLive: Send + Sync {
    /// Like [`Buffer::list_states`](crate::Buffer::list_states), without the deleted stores.
    async fn list_live(&self, after: Option<&StoreName>, limit: usize) -> Result<Vec<StoreState>>;
}

impl fmt::Debug for Abilities<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Abilities").finish_non_exhaustive()
    }
}
