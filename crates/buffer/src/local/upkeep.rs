//! What the timer asks for: the batches that are old, and the room of those that have gone.

use std::{sync::Arc, time::Duration};

use bucketlog_seglog::Compaction;
use bucketlog_types::{Result, StoreName};

use super::LocalBuffer;

/// The log is compacted at this much garbage while it is busy, and at the smaller amount once the
/// garbage outweighs the records.
const BUSY_GARBAGE: u64 = 8 << 20;
const IDLE_GARBAGE: u64 = 32 << 10;

const PRODUCER_CHECK_INTERVAL: Duration = Duration::from_secs(600);

impl LocalBuffer {
    pub(super) async fn find_old(&self, age: Duration) -> Result<Vec<StoreName>> {
        // The table of times is only a hint, but an index that is being replayed would misinform it.
        self.indexed.view(|_| ()).await?;
        let (indexed, newly_opened) = (Arc::clone(&self.indexed), Arc::clone(&self.newly_opened));
        let clock = Arc::clone(&self.clock);
        self.with_locks(move |locks| {
            let opened_at = |name: &StoreName| {
                indexed.peek(|index| {
                    Some(
                        index
                            .stores
                            .get(name)
                            .filter(|store| store.damage.is_none())?
                            .open
                            .as_ref()?
                            .totals
                            .opened_at,
                    )
                })
            };
            let mut names = std::mem::take(&mut *newly_opened.lock());
            let mut old = None;
            loop {
                if locks.needs_refill(indexed.resumes()) {
                    names = indexed.peek(|index| index.stores.keys().cloned().collect());
                } else if let Some(old) = old {
                    return old;
                }
                for name in &names {
                    opened_at(name)
                        .into_iter()
                        .for_each(|at| locks.note_opened(name, at));
                }
                let now = clock.now();
                old =
                    Some(locks.opened_outside(now.minus(age), now, |name, at| {
                        opened_at(name) == Some(at)
                    }));
            }
        })
        .await
    }

    pub(super) async fn forget_idle_producers(&self) -> Result<()> {
        let now = self.clock.now();
        let checked_at = *self.producers_checked_at.lock();
        if now.since(checked_at).max(checked_at.since(now)) >= PRODUCER_CHECK_INTERVAL {
            *self.producers_checked_at.lock() = now;
            self.indexed
                .change(|change| change.forget_idle_producers(now))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn compact_if_worthwhile(&self) -> Result<()> {
        let (garbage, buffered) = self
            .indexed
            .view_after_writes(|index| (index.garbage_bytes, index.plain_bytes))
            .await?;
        let enough = if self.indexed.space.is_full() {
            1
        } else {
            buffered.clamp(IDLE_GARBAGE, BUSY_GARBAGE)
        };
        if garbage < enough {
            return Ok(());
        }
        self.blocking(move |indexed| {
            let compaction = Compaction::default()
                .drop_deletes_older_than(Duration::ZERO)
                .include_active(true);
            indexed.compact(&compaction)?;
            indexed.peek(|index| index.garbage_bytes = index.garbage_bytes.saturating_sub(garbage));
            Ok(())
        })
        .await
    }
}
