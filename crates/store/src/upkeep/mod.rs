//! Upkeep decides when the other parts' work is due: it flushes by age, and picks up whatever a
//! crash, an outage or another node has left.

mod bucket_check;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bucketlog_buffer::Buffer;
use bucketlog_reporting::Reporting;
use bucketlog_types::{ErrorKind, Result, StoreName};
use futures_util::{FutureExt, StreamExt, stream};

use crate::{
    Options, Parts,
    clean::Cleaner,
    cursors::CursorKeeper,
    fence::Fence,
    persist::Persister,
    reconcile::Reconciler,
    schedule::{Job, Scheduler, contain_panic},
    states::States,
};

const TICK: Job = Job::OfAll("flush the stores that are due");
const MAKE_ROOM: Job = Job::OfAll("flush the stores to make room");
const RECLAIM: Job = Job::OfAll("give back disk space");

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// Enough for their seals to share syncs.
const STORES_AT_ONCE: usize = 32;

pub(crate) struct Upkeep {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    fence: Arc<Fence>,
    scheduler: Arc<Scheduler>,
    persister: Arc<Persister>,
    cleaner: Arc<Cleaner>,
    reconciler: Arc<Reconciler>,
    cursors: Arc<CursorKeeper>,
    flush_age: Duration,
    retain: Option<Duration>,
}

impl Upkeep {
    #[allow(clippy::too_many_arguments, reason = "it drives all the other parts")]
    pub fn new(
        parts: &Parts,
        options: &Options,
        fence: &Arc<Fence>,
        scheduler: &Arc<Scheduler>,
        persister: &Arc<Persister>,
        cleaner: &Arc<Cleaner>,
        reconciler: &Arc<Reconciler>,
        cursors: &Arc<CursorKeeper>,
    ) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            fence: Arc::clone(fence),
            scheduler: Arc::clone(scheduler),
            persister: Arc::clone(persister),
            cleaner: Arc::clone(cleaner),
            reconciler: Arc::clone(reconciler),
            cursors: Arc::clone(cursors),
            flush_age: options.flush_age,
            retain: options.retain,
        }
    }

    pub fn start_timer(self: &Arc<Self>) {
        let interval = (self.flush_age / 4).min(Duration::from_secs(1));
        self.repeat(interval, |upkeep| {
            upkeep.start_finding(TICK, upkeep.flush_age)
        });
        if let Some(age) = self.retain {
            let interval = (age / 10).min(Duration::from_secs(60));
            self.repeat(interval, |upkeep| upkeep.cleaner.start_retention());
        }
    }

    /// Does one round of the timer's work, and waits for it.
    pub async fn tick(self: &Arc<Self>) -> Result<()> {
        self.start_finding(TICK, self.flush_age);
        self.cleaner.start_retention();
        self.scheduler.until_stopping(self.scheduler.idle()).await
    }

    /// Flushes every store in the background, because the buffer is full.
    pub fn make_room(self: &Arc<Self>) {
        self.start_finding(MAKE_ROOM, Duration::ZERO);
    }

    /// Flushes a store: its records, and then its cursors, which count only as far as those reach.
    pub async fn flush(&self, store: &StoreName) -> Result<()> {
        let state = self.buffer.live_state(store).await?;
        self.persister.flush(&state).await?;
        self.cursors.publish(store).await
    }

    /// Flushes every store, and does every cleanup that is due.
    pub async fn flush_all(&self) -> Result<()> {
        let mut stores = BTreeSet::from_iter(self.buffer.get_unclean().await?);
        stores.extend(self.cursors.unpublished(Duration::ZERO).await?);
        let live = self.buffer.live_states(None, usize::MAX).await?.into_iter();
        stores.extend(
            live.filter(|state| state.emptied < state.count)
                .map(|state| state.name),
        );
        for_each_store(stores, |store| async move {
            match self.flush(&store).await {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
                _ => self.cleaner.clean(&store).await,
            }
        })
        .await
    }

    pub async fn reclaim(&self) -> Result<()> {
        let buffer = self.buffer.reclaim().await;
        self.reporting.reclaim().await.and(buffer)
    }

    fn repeat(self: &Arc<Self>, interval: Duration, start: fn(&Arc<Self>)) {
        let upkeep = Arc::clone(self);
        drop(self.scheduler.spawn::<()>(async move {
            loop {
                start(&upkeep);
                upkeep
                    .scheduler
                    .rest(interval.max(SHORTEST_INTERVAL))
                    .await?;
            }
        }));
    }

    fn start_finding(self: &Arc<Self>, job: Job, age: Duration) {
        let upkeep = Arc::clone(self);
        (self.scheduler).start(job, move || upkeep.find_work(age).boxed());
    }

    /// Seals the batches that are `age` old, and starts every job that is due.
    async fn find_work(self: Arc<Self>, age: Duration) -> Result<()> {
        if self.fence.loss().is_some() {
            return Ok(());
        }
        let upkeep = Arc::clone(&self);
        (self.scheduler).start(RECLAIM, async move || upkeep.reclaim().await);
        let persister = &self.persister;
        let sealed = for_each_store(self.buffer.get_old(age).await?, |store| async move {
            persister.try_seal(&store).await.map(drop)
        });
        let sealed = sealed.await;

        self.reconciler.start_due();
        if self.scheduler.is_failing(&MAKE_ROOM) {
            self.make_room();
        }
        let started = [
            persister.start_due().await,
            self.cleaner.start_due().await,
            // Cursors take no room, so a full buffer does not hurry them.
            self.cursors.start_due(self.flush_age).await,
        ];
        started.into_iter().fold(sealed, Result::and)
    }
}

/// Gives the first failure, which stops no other store's work.
async fn for_each_store<W: Future<Output = Result<()>>>(
    stores: impl IntoIterator<Item = StoreName>,
    work: impl Fn(StoreName) -> W,
) -> Result<()> {
    let outcomes = stream::iter(stores).map(|store| contain_panic(work(store)));
    let outcomes = outcomes.buffer_unordered(STORES_AT_ONCE);
    (outcomes.fold(Ok(()), async |first, outcome| first.and(outcome))).await
}
