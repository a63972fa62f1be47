//! Expiry deletes idle stores. The buffer does that only if no push has come since the look that found
//! the store idle. Each store has a job of its own, so that one that is refused holds up no other.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bucketlog_buffer::StoreState;
use bucketlog_types::{Error, ErrorKind, Generation, Offset, Result, StoreName, Timestamp};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Cleaner;
use crate::{schedule::Job, states::States};

const FIND_IDLE: Job = Job::OfAll("find the idle stores");
const EXPIRE: &str = "expire what is idle";

/// Nobody could push while the process was down, which does not make a store idle. So producers get
/// this long after a start, or the store's own limit if that is less.
const AFTER_A_START: Duration = Duration::from_secs(600);

/// Since when this process has seen each store as it is. `None` before the first look.
///
/// A push is dated before it is synced. After a disk has hung, `pushed_at` may so be long past for a
/// push that was acknowledged a moment ago.
#[derive(Default)]
pub(super) struct Sightings(Mutex<Option<BTreeMap<StoreName, Sighting>>>);

#[derive(Clone, Copy)]
struct Sighting {
    end: (Generation, Offset),
    since: Timestamp,
}

impl Sightings {
    /// Notes all the stores that exist, as they were seen before `now`.
    fn note(&self, states: &[StoreState], now: Timestamp) {
        let mut known = self.0.lock();
        let sighting = |state: &StoreState| {
            let since = match &*known {
                Some(known) => Self::since(known, state).unwrap_or(now),
                None => state.pushed_at,
            };
            let end = (state.generation, state.count);
            (state.name.clone(), Sighting { end, since })
        };
        *known = Some(states.iter().map(sighting).collect());
    }

    /// `None` if the store has had a push since the last look.
    fn idle_since(&self, state: &StoreState) -> Option<Timestamp> {
        Self::since(self.0.lock().as_ref()?, state)
    }

    fn since(known: &BTreeMap<StoreName, Sighting>, state: &StoreState) -> Option<Timestamp> {
        let sighting = known.get(&state.name)?;
        (sighting.end == (state.generation, state.count)).then_some(sighting.since)
    }
}

impl Cleaner {
    /// Deletes each store that has been idle for as long as its rule says, in the background.
    pub fn start_expiry(self: &Arc<Self>) {
        if self.rules.shortest_expiry().is_none() && !self.scheduler.is_failing(&FIND_IDLE) {
            self.sightings.0.lock().take();
            return;
        }
        let cleaner = Arc::clone(self);
        self.scheduler.start(FIND_IDLE, async move || {
            let states = cleaner.buffer.live_states(None, usize::MAX).await?;
            let now = cleaner.buffer.now().await?;
            cleaner.sightings.note(&states, now);
            (states
                .into_iter()
                .filter(|state| cleaner.is_due(state, now)))
            .for_each(|state| cleaner.start_expiring(state.name));
            Ok(())
        });
    }

    pub(super) fn retry_expiry(self: &Arc<Self>) {
        if self.scheduler.is_failing(&FIND_IDLE) {
            self.start_expiry();
        }
        (self.scheduler.failing(EXPIRE).into_iter()).for_each(|store| self.start_expiring(store));
    }

    fn start_expiring(self: &Arc<Self>, store: StoreName) {
        let (cleaner, job) = (Arc::clone(self), Job::OfStore(EXPIRE, store.clone()));
        self.scheduler.start(job, async move || {
            let _slot = cleaner.scheduler.bucket_slot().await;
            match cleaner.expire(&store).await {
                Err(deleted) if deleted.kind() == ErrorKind::NotFound => Ok(()),
                outcome => outcome,
            }
        });
    }

    async fn expire(self: &Arc<Self>, store: &StoreName) -> Result<()> {
        let seen = self.buffer.live_state(store).await?;
        if !self.is_due(&seen, self.buffer.now().await?)
            || self.rules.table_end(&seen).await? < seen.count
        {
            return Ok(());
        }
        let Some(ability) = self.buffer.abilities().delete_idle else {
            let message = "this buffer cannot expire a store; take `expire` out of the rule";
            return Err(Error::new(ErrorKind::Setup, message));
        };
        self.scheduler.check_not_stopping()?;
        self.fence.allow_expiry(store).await?;
        if ability.delete_idle(&seen, self.lease).await? {
            tracing::info!(%store, "deleted a store that had expired");
            self.persister.note_released();
            self.start(store.clone());
        }
        Ok(())
    }

    fn is_due(&self, state: &StoreState, now: Timestamp) -> bool {
        (self
            .rules
            .expire(&state.name)
            .zip(self.sightings.idle_since(state)))
        .is_some_and(|(limit, since)| {
            let has_waited = |started: Instant| started.elapsed() >= limit.min(AFTER_A_START);
            now.since(since) >= limit && self.timer_started.is_none_or(has_waited)
        })
    }
}
