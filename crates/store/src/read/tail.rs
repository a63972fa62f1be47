//! A follower that is up to date takes each push from memory, and asks the buffer nothing.

use bucketlog_buffer::{Buffer, Feed};
use bucketlog_types::{Generation, OffsetRange, Result, StoreName, blocking::compute};

use super::{
    Chunk,
    buffered::{decode, plain_bytes},
};
use crate::MemoryAccount;

#[derive(Default)]
pub(super) enum Tail {
    #[default]
    Behind,
    /// A push may have come between the last look at the store and this feed.
    Subscribed(Box<dyn Feed>),
    CaughtUp(Box<dyn Feed>),
}

impl Tail {
    pub fn is_caught_up(&self) -> bool {
        matches!(self, Self::CaughtUp(_))
    }

    /// Notes that a look has found nothing more to read. Gives `false` if the buffer has no feeds.
    pub fn reach_end(&mut self, buffer: &dyn Buffer, store: &StoreName) -> bool {
        let Some(ability) = buffer.abilities().follow else {
            return false;
        };
        *self = match std::mem::take(self) {
            Self::Behind => Self::Subscribed(ability.follow(store)),
            Self::Subscribed(feed) | Self::CaughtUp(feed) => Self::CaughtUp(feed),
        };
        true
    }

    /// Waits for the first records of `wanted`. Gives `None` if the follower must look for them.
    pub async fn next(
        &mut self,
        generation: Generation,
        wanted: OffsetRange,
        account: &MemoryAccount,
    ) -> Result<Option<Chunk>> {
        let Self::CaughtUp(mut feed) = std::mem::take(self) else {
            return Ok(None);
        };
        let mut blocks = feed.next(generation, wanted.start).await;
        blocks.retain(|block| block.offset < wanted.end);
        let mut reservation = None;
        if account.covers_everything() {
            reservation = account.try_reserve(plain_bytes(&blocks));
            if reservation.is_none() {
                return Ok(None);
            }
        }
        if !blocks.is_empty() {
            *self = Self::CaughtUp(feed);
        }
        compute(plain_bytes(&blocks), move || {
            decode(&blocks, wanted, reservation)
        })
        .await
    }
}
