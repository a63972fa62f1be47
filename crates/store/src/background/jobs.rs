//! Background jobs. Each runs at most once at a time and backs off on its own, so one store's trouble
//! never delays another.

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use bucketlog_types::{Error, Result, StoreName};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore},
    time::Instant,
};

use crate::{engine::Engine, persist::Round};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// Bounds the connections to the bucket when thousands of stores come due together.
const BUCKET_JOBS_AT_ONCE: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Job {
    Persist(StoreName),
    Clean(StoreName),
    /// Finds the other jobs that are due.
    Tick,
    /// Flushes every store, because the buffer is full.
    MakeRoom,
    Retain(Duration),
    Reclaim,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Persist(store) => write!(f, "move the records of store {store} to the bucket"),
            Self::Clean(store) => {
                write!(f, "remove the deleted or trimmed objects of store {store}")
            }
            Self::Tick | Self::MakeRoom => f.write_str("flush the stores that are due"),
            Self::Retain(_) => f.write_str("trim old records"),
            Self::Reclaim => f.write_str("give back disk space"),
        }
    }
}

pub(crate) struct Jobs {
    /// Only the jobs that are running or failing.
    states: Mutex<BTreeMap<Job, JobState>>,
    bucket_slots: Semaphore,
    ended: Notify,
}

#[derive(Default)]
struct JobState {
    running: bool,
    /// It was asked for again while it ran, and may have missed what it was asked for.
    again: bool,
    failure: Option<Failure>,
}

struct Failure {
    cause: Error,
    at: Instant,
    backoff: Duration,
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            states: Mutex::default(),
            bucket_slots: Semaphore::new(BUCKET_JOBS_AT_ONCE),
            ended: Notify::new(),
        }
    }
}

impl Jobs {
    /// Why a job's last run failed, for one of those that are failing.
    pub fn failure(&self) -> Option<Error> {
        self.states
            .lock()
            .values()
            .find_map(|state| Some(state.failure.as_ref()?.cause.clone()))
    }

    pub fn is_failing(&self, job: &Job) -> bool {
        self.states
            .lock()
            .get(job)
            .is_some_and(|state| state.failure.is_some())
    }

    /// The failing jobs, to be retried until they succeed or find nothing left to do.
    pub(super) fn failing(&self) -> Vec<Job> {
        self.states
            .lock()
            .iter()
            .filter(|(_, state)| state.failure.is_some())
            .map(|(job, _)| job.clone())
            .collect()
    }

    /// Notes how a job's work went, whoever did it.
    pub fn note_outcome(&self, job: &Job, failure: Option<&Error>) {
        let mut states = self.states.lock();
        let state = states.entry(job.clone()).or_default();
        let backoff = state.failure.as_ref().map_or(FIRST_BACKOFF, |before| {
            (before.backoff * 2).min(LONGEST_BACKOFF)
        });
        state.failure = failure.map(|cause| Failure {
            cause: cause.clone(),
            at: Instant::now(),
            backoff,
        });
        if !state.running && state.failure.is_none() {
            states.remove(job);
        }
    }

    pub(super) async fn wait_until_idle(&self) {
        loop {
            let ended = self.ended.notified();
            if !self.states.lock().values().any(|state| state.running) {
                return;
            }
            ended.await;
        }
    }

    /// Whether the caller is to run the job.
    fn begin(&self, job: &Job) -> bool {
        let mut states = self.states.lock();
        let state = states.entry(job.clone()).or_default();
        if state
            .failure
            .as_ref()
            .is_some_and(|failure| failure.at.elapsed() < failure.backoff)
        {
            return false;
        }
        state.again = std::mem::replace(&mut state.running, true);
        !state.again
    }

    /// Whether the caller is to run the job once more.
    fn end(&self, job: &Job) -> bool {
        let mut states = self.states.lock();
        let state = states.entry(job.clone()).or_default();
        state.running = std::mem::take(&mut state.again) && state.failure.is_none();
        let again = state.running;
        if !again && state.failure.is_none() {
            states.remove(job);
        }
        self.ended.notify_waiters();
        again
    }
}

impl Engine {
    /// Starts a job, unless it is running or backing off.
    pub fn start(self: &Arc<Self>, job: Job) {
        if self.tasks.is_stopping() || !self.jobs.begin(&job) {
            return;
        }
        let engine = Arc::clone(self);
        self.tasks.spawn(async move {
            loop {
                let failure = engine.run_job(&job).await.err();
                if let Some(cause) = &failure {
                    tracing::warn!(%cause, "cannot {job} for now");
                }
                engine.jobs.note_outcome(&job, failure.as_ref());
                if !engine.jobs.end(&job) {
                    return;
                }
            }
        });
    }

    async fn run_job(self: &Arc<Self>, job: &Job) -> Result<()> {
        match job {
            Job::Persist(store) => loop {
                let _slot = self.jobs.bucket_slots.acquire().await;
                if self.persist_round(store).await? != Round::More {
                    return Ok(());
                }
                self.jobs.note_outcome(job, None);
            },
            Job::Clean(store) => {
                let _slot = self.jobs.bucket_slots.acquire().await;
                self.clean(store).await
            }
            Job::Tick => self.find_work(self.options.flush_age).await,
            Job::MakeRoom => self.find_work(Duration::ZERO).await,
            Job::Retain(age) => self.retain(*age).await,
            Job::Reclaim => self.reclaim().await,
        }
    }
}
