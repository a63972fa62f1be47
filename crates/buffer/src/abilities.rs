//! What a buffer may offer beyond [`Buffer`](crate::Buffer): one small trait for each ability.

use std::{fmt, time::Duration};

use async_trait::async_trait;
use bucketlog_types::{Generation, Offset, Result, StoreName};

use crate::{BufferedBlock, CursorChange, CursorSet, StoreState};

/// The optional traits that a buffer implements. Their calls keep the contract of
/// [`Buffer`](crate::Buffer), and each trait says what a store does without it.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Abilities<'a> {
    /// Deleting one generation, and no other.
    pub delete_generation: Option<&'a dyn DeleteGeneration>,
    /// Listing the stores that exist.
    pub list_live: Option<&'a dyn ListLive>,
    /// Handing pushes straight to their store's followers.
    pub follow: Option<&'a dyn Follow>,
    /// Keeping named positions with each store.
    pub keep_cursors: Option<&'a dyn KeepCursors>,
    /// Closing a store, so that it takes no more pushes.
    pub close_store: Option<&'a dyn CloseStore>,
    /// Deleting a store only if nothing is pushed to it meanwhile.
    pub delete_idle: Option<&'a dyn DeleteIdle>,
    /// Waking those who wait for a store that does not exist.
    pub wait_for_store: Option<&'a dyn WaitForStore>,
}

/// Without it, the store looks at the generation and then calls `end_generation`. Two deletes that
/// race may then both answer that the store existed, and the later one takes what was pushed between.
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

/// Without it, a follower [waits](crate::Buffer::wait_for_push) and then reads each push back.
pub trait Follow: Send + Sync {
    /// A feed of every change to the store that ends after this call.
    fn follow(&self, store: &StoreName) -> Box<dyn Feed>;
}

/// One follower's share of the pushes to a store, once they are synced.
#[async_trait]
pub trait Feed: Send {
    /// Waits for records of `generation` at `offset`, and gives consecutive blocks from the one that
    /// holds it.
    ///
    /// It gives none if it cannot tell what has happened, as after a delete, a trim, a large push or
    /// many pushes that were not taken. The follower then asks the buffer, with a new feed.
    async fn next(&mut self, generation: Generation, offset: Offset) -> Vec<BufferedBlock>;
}

/// Without it, stores have no cursors, and setting one is refused.
///
/// The end of a generation takes its cursors with it.
#[async_trait]
pub trait KeepCursors: Send + Sync {
    /// The state and the cursors of a store that exists, as of one moment.
    async fn get_cursors(&self, store: &StoreName) -> Result<Option<(StoreState, CursorSet)>>;

    /// The same for the first `limit` stores that have a cursor, by name after `after`. It is for
    /// monitoring, and may show changes that are not yet synced.
    async fn list_cursors(
        &self,
        after: Option<&StoreName>,
        limit: usize,
    ) -> Result<Vec<(StoreState, CursorSet)>>;

    /// Applies [`CursorSet::apply`], and gives its answer. A name that has never been used is
    /// `NotFound`. A buffer that several nodes share refuses it like a push once the claim is lost.
    async fn change_cursor(&self, store: &StoreName, change: &CursorChange) -> Result<bool>;

    /// The stores that exist and whose cursors [are due](CursorSet::is_due) for the bucket.
    async fn get_unpublished(&self, age: Duration) -> Result<Vec<StoreName>>;

    /// Applies [`CursorSet::note_published`].
    async fn note_published(&self, store: &StoreName, seen: &CursorSet) -> Result<()>;

    /// Stores the cursors of a recovery, before [`set_claim`](crate::Buffer::set_claim) adds their
    /// stores. So the stores never exist without them.
    async fn restore_cursors(&self, sets: &[(StoreName, CursorSet)]) -> Result<()>;
}

/// Without it, closing a store is refused, and so is recovering one that is closed.
///
/// A buffer that has it keeps [`StoreState::closed`], also of the stores that
/// [`set_claim`](crate::Buffer::set_claim) adds.
#[async_trait]
pub trait CloseStore: Send + Sync {
    /// Applies [`StoreState::close`], wakes the store's followers, and gives the state. A name that has
    /// never been used is `NotFound`. A buffer that several nodes share refuses it like a push once
    /// the claim is lost.
    async fn close_store(&self, store: &StoreName, generation: Generation) -> Result<StoreState>;
}

/// Without it, no store expires: a push could come between the look at the store and its delete.
#[async_trait]
pub trait DeleteIdle: Send + Sync {
    /// Like [`Buffer::end_generation`](crate::Buffer::end_generation), but only if the store
    /// [is idle since](StoreState::is_idle_since) `seen`. Tells whether this call ended it.
    async fn delete_idle(&self, seen: &StoreState, settle: Duration) -> Result<bool>;
}

/// Without it, a read that waits for its store looks for it a few times a second.
#[async_trait]
pub trait WaitForStore: Send + Sync {
    /// Waits until the store exists. Like [`Buffer::wait_for_push`](crate::Buffer::wait_for_push), it
    /// may return sooner.
    async fn wait_for_store(&self, store: &StoreName) -> Result<()>;
}

impl fmt::Debug for Abilities<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Abilities").finish_non_exhaustive()
    }
}
