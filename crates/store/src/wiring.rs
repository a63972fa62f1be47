//! Putting the store's parts together, and taking them apart. Each part uses only those made before it.

use std::{sync::Arc, time::Duration};

use bucketlog_types::{Error, ErrorKind, Result};
use tokio::time::timeout;

use crate::{
    Options, Parts, ReadMemory, Status, clean::Cleaner, config::ConfigKeeper,
    cursors::CursorKeeper, damage::KnownDamage, fence::Fence, index::Finder, indexer::Indexer,
    inspect::Inspector, merge::Merger, metered::Metered, persist::Persister, push::Pusher,
    read::Reader, reconcile::Reconciler, rulebook::Rulebook, schedule::Scheduler,
    steady::SteadyClock, upkeep::Upkeep,
};

/// How long closing waits for background work. What it then abandons is as safe as after a crash.
const CLOSING_GRACE: Duration = Duration::from_secs(2);

/// What the clones of a [`SequentialStore`](crate::SequentialStore) share. No part sees it.
pub(super) struct Wiring {
    pub parts: Parts,
    pub options: Options,
    metered: Arc<Metered>,
    pub read_memory: ReadMemory,
    pub rules: Arc<Rulebook>,
    pub scheduler: Arc<Scheduler>,
    pub fence: Arc<Fence>,
    pub steady: Arc<SteadyClock>,
    pub config: Arc<ConfigKeeper>,
    damage: Arc<KnownDamage>,
    pub reader: Arc<Reader>,
    pub inspector: Inspector,
    pub indexer: Arc<Indexer>,
    pub reconciler: Arc<Reconciler>,
    pub persister: Arc<Persister>,
    pub cleaner: Arc<Cleaner>,
    pub cursors: Arc<CursorKeeper>,
    pub merger: Arc<Merger>,
    pub upkeep: Arc<Upkeep>,
    pub pusher: Arc<Pusher>,
}

impl Wiring {
    pub async fn new(mut parts: Parts, options: Options) -> Result<Self> {
        options.check()?;
        let writer = parts.buffer.get_writer().await?;
        if parts.reporting.bind(writer.id).await? != writer.id {
            return Err(Error::new(
                ErrorKind::Setup,
                "the list of objects in DIR/reporting belongs to another buffer; put the matching one back, or remove it to have it rebuilt",
            ));
        }
        let metered = match &parts.log {
            Some(owner) => Arc::clone(&owner.metered),
            None => Arc::new(Metered::new(Arc::clone(&parts.bucket))),
        };
        parts.bucket = metered.clone();

        let read_memory = ReadMemory::new(options.max_read_memory);
        let rules = Arc::new(Rulebook::new(&options));
        let scheduler = Arc::new(Scheduler::default());
        let fence = Arc::new(Fence::new(&parts, writer)?);
        let steady = Arc::new(SteadyClock::open(&parts, &rules, &fence).await?);
        let config = Arc::new(ConfigKeeper::new(
            &parts, &options, &rules, &fence, &scheduler, &steady,
        ));
        let damage = Arc::new(KnownDamage::new(&parts, &fence, &scheduler, &read_memory));
        let finder = Arc::new(Finder::default());
        let reader = Arc::new(Reader::new(&parts, &options, &scheduler, &damage, &finder));
        let inspector = Inspector::new(&parts, &rules, &fence, &damage, &finder, &read_memory);
        let indexer = Arc::new(Indexer::new(
            &parts,
            &options,
            &rules,
            &fence,
            &scheduler,
            (&reader, &finder),
            &read_memory,
        ));
        let reconciler = Arc::new(Reconciler::new(&parts, &fence, &scheduler, &damage));
        let persister = Arc::new(Persister::new(
            &parts, &options, &rules, &fence, &scheduler, &steady,
        ));
        let cleaner = Arc::new(Cleaner::new(
            &parts,
            &options,
            &rules,
            &fence,
            &scheduler,
            (&persister, &indexer),
            (&steady, &config),
        ));
        let cursors = Arc::new(CursorKeeper::new(&parts, &fence, &scheduler));
        let merger = Arc::new(Merger::new(
            &parts, &options, &rules, &fence, &scheduler, &damage,
        ));
        let upkeep = Arc::new(Upkeep::new(
            &parts,
            &rules,
            &fence,
            &scheduler,
            &persister,
            &cleaner,
            &reconciler,
            &cursors,
            &merger,
            &indexer,
            &steady,
            &config,
            &damage,
        ));
        let pusher = Pusher::new(
            &parts, &options, &rules, &fence, &scheduler, &persister, &upkeep,
        );
        Ok(Self {
            parts,
            options,
            metered,
            read_memory,
            rules,
            scheduler,
            fence,
            steady,
            config,
            damage,
            reader,
            inspector,
            indexer,
            reconciler,
            persister,
            cleaner,
            cursors,
            merger,
            upkeep,
            pusher: Arc::new(pusher),
        })
    }

    pub async fn status(&self) -> Result<Status> {
        let backlog = self.parts.buffer.backlog().await?;
        Ok(Status {
            buffered_bytes: backlog.bytes,
            oldest_buffered: (backlog.oldest)
                .map(|pushed_at| self.parts.clock.now().since(pushed_at)),
            failure: (self.fence.loss())
                .or_else(|| self.parts.log.as_ref()?.failure())
                .or_else(|| self.scheduler.failure()),
            clock_doubt: self.steady.doubt(),
            damage: self.damage.findings(),
            requests: self.metered.totals(),
            tables: (self.options.tables.as_ref()).map_or_else(Vec::new, |tables| tables.lags()),
            index_lags: self.indexer.lags(),
        })
    }

    pub async fn close(&self) -> Result<()> {
        if let Some(job) = self.scheduler.finish(CLOSING_GRACE).await.first() {
            tracing::warn!(
                "closing without waiting any longer to {job}; nothing is lost, and a later flush finishes all such work"
            );
        }
        // The room comes back at the next opening if it does not now.
        self.upkeep.reclaim().await.ok();
        let reporting = self.parts.reporting.close().await;
        let buffer = self.parts.buffer.close().await;
        if let Some(owner) = &self.parts.log {
            owner.close().await;
        }
        buffer.and(reporting)
    }

    pub async fn shutdown(&self, deadline: Duration) -> Result<()> {
        let flush = async {
            // A push that is acknowledged must not land behind the last flush.
            self.scheduler.drain().await;
            match self.upkeep.flush_all().await {
                // Whoever has taken the log over has the records too.
                Err(_) if self.parts.log.is_some() && self.fence.loss().is_some() => Ok(()),
                flushed => flushed,
            }
        };
        let too_long = |_| {
            Err(Error::new(
                ErrorKind::Unavailable,
                "the bucket took too long",
            ))
        };
        let flushed = timeout(deadline, flush).await.unwrap_or_else(too_long);
        self.scheduler.abort();
        self.close().await?;
        flushed
            .map_err(|cause| cause.context("some records stay in the buffer, where they are safe"))
    }
}
