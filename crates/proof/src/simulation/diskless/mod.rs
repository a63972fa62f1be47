//! Runs in which the buffer is in the bucket.
//!
//! Every start is then a takeover on an empty disk. To the history all those processes are one writer,
//! so each owes the next all that it has acknowledged, with generations, producers and cursors.

mod link;
mod troubles;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Result, ensure};
use bucketlog::{Diskless, OnLoss, Options, Parts, Recovery, SequentialStore, WriterId};
use link::{Link, Pause};
use tokio::time::{Duration, sleep};
pub use troubles::{run_scenario, strike};

use super::{
    bucket::RemoteBucket,
    client::Client,
    disk::Process,
    machine::{Machine, Site},
    settings::STORES,
    world::World,
};
use crate::history::WriterNumber;

/// What a machine has in place of a disk.
#[derive(Default)]
pub struct Tenancy {
    /// A successor has been started. For a few seconds its reads may then be stale, so it only gets pushes.
    is_replaced: AtomicBool,
    /// The bucket's claims after the first, up to its own.
    later_claims: AtomicUsize,
    pause: Pause,
}

/// A process, just before it opens the store.
pub enum Opening {
    OnDisk(Parts),
    InBucket(Diskless),
}

impl Opening {
    pub async fn open(self, options: Options) -> bucketlog::Result<SequentialStore> {
        match self {
            Self::OnDisk(parts) => Box::pin(SequentialStore::new(parts, options)).await,
            Self::InBucket(diskless) => Box::pin(diskless.open(options)).await,
        }
    }

    pub async fn recover(self, options: Options) -> bucketlog::Result<(SequentialStore, Recovery)> {
        match self {
            Self::OnDisk(parts) => {
                Box::pin(SequentialStore::recover(parts, options, OnLoss::Refuse)).await
            }
            Self::InBucket(diskless) => Box::pin(diskless.recover(options, OnLoss::Refuse)).await,
        }
    }
}

fn later_claims(world: &World) -> usize {
    let objects = world.objects.lock();
    let claims = (objects.stored.keys()).filter(|key| key.starts_with("_meta/writer/00000000000"));
    claims.count().saturating_sub(1)
}

impl Machine {
    pub fn diskless(&self, tenancy: &Tenancy, process: &Process) -> Opening {
        let world = &self.world;
        let inner = RemoteBucket::of_writer(self.id, process, None);
        *self.lake.lock() = Some(Arc::new(inner.to_lake()));
        let one_of = |millis: [u64; 3]| Duration::from_millis(millis[world.number(0..=2) as usize]);
        let link = Link::new(inner, &tenancy.pause, world);
        let diskless = Diskless::new(Arc::new(link))
            .clock(world.clone())
            .writer_id(WriterId::new(world.number(0..=u64::MAX).into()))
            .interval(one_of([0, 10, 100]))
            .patience(one_of([300, 1500, 10_000]))
            .checkpoint_age(one_of([50, 1000, 300_000]));
        Opening::InBucket(diskless)
    }

    pub fn is_replaced(&self) -> bool {
        (self.tenancy.as_ref()).is_some_and(|tenancy| tenancy.is_replaced.load(Relaxed))
    }

    /// Whether a recovery has claimed the bucket since. A start would then open that one's log, and
    /// be another writer than the history takes it for.
    pub fn is_outdated(&self) -> bool {
        (self.tenancy.as_ref())
            .is_some_and(|tenancy| later_claims(&self.world) > tenancy.later_claims.load(Relaxed))
    }

    pub fn note_has_recovered(&self) {
        if let Some(tenancy) = &self.tenancy {
            (tenancy.later_claims).store(later_claims(&self.world), Relaxed);
        }
    }
}

impl Site {
    /// A recovery owes all that a writer with its buffer in the bucket has acknowledged, flushed or not.
    pub fn note_logs_flushed(&self, but_for: WriterNumber) {
        let (writers, mut history) = (self.writers.lock(), self.world.history.lock());
        let diskless = writers.iter().filter(|writer| writer.tenancy.is_some());
        for number in diskless
            .map(|writer| writer.number)
            .filter(|number| *number != but_for)
        {
            for store in STORES {
                let seen = history.look((number, store)).seen;
                (history.timeline((number, store)).persisted).raise(seen.point, seen.since);
            }
        }
    }

    /// The marker of a start that failed can land later, and stop the server that runs by then.
    pub async fn restart_if_stopped(&self) -> Result<()> {
        let machine = self.latest();
        if machine.tenancy.is_some()
            && let Some(client) = machine.client().await?
            && client.knows_of_successor().await
        {
            self.world.note("diskless: stopped by a start that failed");
            client.process.exit();
        }
        Ok(())
    }
}

impl Client {
    async fn knows_of_successor(&self) -> bool {
        let info = self.store.info(STORES[0]).await;
        info.is_err_and(|cause| cause.to_string().contains("taken over"))
    }

    /// Within seconds of a takeover it answers nothing, and stops without complaint.
    pub async fn check_has_stepped_down(&self) -> Result<()> {
        sleep(Duration::from_secs(2)).await;
        ensure!(
            self.knows_of_successor().await && self.store.check_ready().await.is_err(),
            "machine {} still answers, though it was replaced",
            self.machine.id
        );
        self.store.shutdown(Duration::from_secs(1)).await?;
        self.world().note("diskless: old server has stepped down");
        self.process.exit();
        Ok(())
    }
}
