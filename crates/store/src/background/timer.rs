//! The timer: flushes by age, and picks up whatever a crash, an outage or another node has left.

use std::{sync::Arc, time::Duration};

use bucketlog_types::Result;
use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::Job;
use crate::{engine::Engine, flush::STORES_AT_ONCE};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

impl Engine {
    pub fn start_timer(self: &Arc<Self>) {
        self.repeat(
            Job::Tick,
            (self.options.flush_age / 4).min(Duration::from_secs(1)),
        );
        if let Some(age) = self.options.retain {
            self.repeat(Job::Retain(age), (age / 10).min(Duration::from_secs(60)));
        }
    }

    fn repeat(self: &Arc<Self>, job: Job, interval: Duration) {
        let engine = Arc::clone(self);
        self.tasks.spawn(async move {
            let rest = || async {
                sleep(interval.max(SHORTEST_INTERVAL)).await;
                Ok(())
            };
            engine.start(job.clone());
            while engine.tasks.until_stopping(rest()).await.is_ok() {
                engine.start(job.clone());
            }
        });
    }

    pub async fn tick_and_wait(self: &Arc<Self>) -> Result<()> {
        self.start(Job::Tick);
        self.options
            .retain
            .into_iter()
            .for_each(|age| self.start(Job::Retain(age)));
        self.tasks
            .until_stopping(async {
                self.jobs.wait_until_idle().await;
                Ok(())
            })
            .await
    }

    /// Seals the batches that are `age` old, and starts every job that is due.
    pub(super) async fn find_work(self: &Arc<Self>, age: Duration) -> Result<()> {
        if self.ownership.check_not_lost().is_err() {
            return Ok(());
        }
        self.start(Job::Reclaim);
        let seals = stream::iter(self.buffer.get_old(age).await?)
            .map(|store| async move { self.try_seal(&store).await });
        let sealed = seals
            .buffer_unordered(STORES_AT_ONCE)
            .fold(Ok(true), |first, outcome| async { first.and(outcome) })
            .await;

        let unpersisted = self
            .buffer
            .get_prepared(None, 1)
            .await?
            .into_iter()
            .map(|batch| Job::Persist(batch.key.store));
        let unclean = self.buffer.get_unclean().await?.into_iter().map(Job::Clean);
        let failing = self
            .jobs
            .failing()
            .into_iter()
            .filter(|job| !matches!(job, Job::Tick));
        unpersisted
            .chain(unclean)
            .chain(failing)
            .for_each(|job| self.start(job));
        sealed.map(drop)
    }

    pub async fn reclaim(&self) -> Result<()> {
        let buffer = self.buffer.reclaim().await;
        self.reporting.reclaim().await.and(buffer)
    }
}
