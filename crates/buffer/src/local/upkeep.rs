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
        // The index below is only a hint, but a ledger that is being replayed would misinform it.
        self.journal.view(|_| ()).await?;
        let (journal, newly_opened) = (Arc::clone(&self.journal), Arc::clone(&self.newly_opened));
        let clock = Arc::clone(&self.clock);
        self.in_scratch(move |scratch| {
            let opened_at = |name: &StoreName| {
                journal.peek(|ledger| {
                    Some(
                        ledger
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
                if scratch.needs_refill(journal.resumes()) {
                    names = journal.peek(|ledger| ledger.stores.keys().cloned().collect());
                } else if let Some(old) = old {
                    return old;
                }
                for name in &names {
                    opened_at(name)
                        .into_iter()
                        .for_each(|at| scratch.note_opened(name, at));
                }
                let now = clock.now();
                old =
                    Some(scratch.opened_outside(now.minus(age), now, |name, at| {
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
            self.journal
                .change(|change| change.forget_idle_producers(now))
                .await?;
        }
        Ok(())
    }

    pub(super) async fn compact_if_worthwhile(&self) -> Result<()> {
        let (garbage, buffered) = self
            .journal
            .view(|ledger| (ledger.garbage_bytes, ledger.plain_bytes))
            .await?;
        let enough = if self.journal.room.is_full() {
            1
        } else {
            buffered.clamp(IDLE_GARBAGE, BUSY_GARBAGE)
        };
        if garbage < enough {
            return Ok(());
        }
        self.blocking(move |journal| {
            let compaction = Compaction::default()
                .drop_deletes_older_than(Duration::ZERO)
                .include_active(true);
            journal.compact(&compaction)?;
            journal
                .peek(|ledger| ledger.garbage_bytes = ledger.garbage_bytes.saturating_sub(garbage));
            Ok(())
        })
        .await
    }
}
