//! Keeps the index and the log in step.
//!
//! A change alters the index as soon as its entries are submitted, so that the next push can take
//! the next offsets and share the sync. The index may thus be ahead of the disk. No caller can tell,
//! because every answer waits for the last write that it could have seen. When a write fails, the
//! index is thrown away and replayed, so nothing ever builds on that write.
//!
//! On a [remote](super::remote) log, reads have an index of their own, and wait for nothing.

use std::sync::Arc;

use bucketlog_seglog::{Commit, Compaction, ErrorKind as LogErrorKind, TransactionLog};
use bucketlog_types::{Error, ErrorKind, Result, blocking, event_loop};
use parking_lot::Mutex;

use super::{
    change::Change,
    log_index::LogIndex,
    remote::{Committed, Tenure},
    replay::{incomplete, replay},
    reserve::DiskSpace,
};

/// How often a call starts over after a failed write before it gives up.
const ATTEMPTS: usize = 3;

pub(super) struct IndexedLog {
    pub log: Arc<dyn TransactionLog>,
    pub space: DiskSpace,
    pub tenure: Option<Arc<dyn Tenure>>,
    state: Mutex<State>,
    /// Held, on a blocking thread, by the one caller that heals.
    healing: Mutex<()>,
}

struct State {
    index: LogIndex,
    /// Only on a remote log.
    committed: Option<Committed>,
    last_write: Option<Commit>,
    health: Health,
    /// How often the log has been resumed. Each time, the writes that had failed went for good.
    resumes: u64,
}

enum Health {
    Good,
    /// A write failed, and the index may hold it.
    Suspect,
    /// The index is right again, but the log still takes no writes.
    ReadOnly(Error),
    Closed,
}

/// An answer that stands once `depends_on` is synced.
struct Attempt<T> {
    answer: Result<T>,
    depends_on: Option<bucketlog_seglog::Result<Commit>>,
    wrote: bool,
    resumes: u64,
}

impl IndexedLog {
    /// `index` is the log's replay. Blocks.
    pub fn new(
        log: Arc<dyn TransactionLog>,
        index: LogIndex,
        space: DiskSpace,
        tenure: Option<Arc<dyn Tenure>>,
    ) -> Result<Self> {
        let committed = tenure.as_ref().map(|_| replay_written(&log));
        let state = State {
            index,
            committed: committed.transpose()?.map(Committed::new),
            last_write: None,
            health: Health::Good,
            resumes: 0,
        };
        Ok(Self {
            log,
            space,
            tenure,
            state: Mutex::new(state),
            healing: Mutex::new(()),
        })
    }

    /// Looks at what is synced.
    pub async fn view<T>(self: &Arc<Self>, mut look: impl FnMut(&LogIndex) -> T) -> Result<T> {
        if let Some(tenure) = &self.tenure {
            tenure.check_current().await?;
            let state = &mut *self.state.lock();
            return match (&state.health, &mut state.committed) {
                (Health::Closed, _) | (_, None) => Err(closed()),
                (_, Some(committed)) => Ok(look(committed.index())),
            };
        }
        self.view_after_writes(look).await
    }

    /// Looks at all changes so far, and waits for their sync.
    pub async fn view_after_writes<T>(
        self: &Arc<Self>,
        mut look: impl FnMut(&LogIndex) -> T,
    ) -> Result<T> {
        self.run(false, |change| Ok(look(change.index))).await
    }

    /// Makes a change and waits for its sync. `make` runs again if its entries certainly failed.
    pub async fn change<T>(
        self: &Arc<Self>,
        make: impl FnMut(&mut Change<'_>) -> Result<T>,
    ) -> Result<T> {
        match &self.tenure {
            // Boxed, so that the future of a local push need not have room for it.
            Some(tenure) => Box::pin(self.change_remote(&**tenure, make)).await,
            None => self.run(true, make).await,
        }
    }

    async fn change_remote<T>(
        self: &Arc<Self>,
        tenure: &dyn Tenure,
        mut make: impl FnMut(&mut Change<'_>) -> Result<T>,
    ) -> Result<T> {
        tenure.check_current().await?;
        let mut rests_on_index = false;
        let answer = self.run(true, |change| {
            let answer = make(change);
            let is_full = (answer.as_ref()).is_err_and(|refusal| refusal.kind() == ErrorKind::Full);
            rests_on_index = change.submitted.is_none() && !is_full;
            answer
        });
        let answer = answer.await;
        if rests_on_index {
            tenure.confirm().await?;
        }
        answer
    }

    /// Uses the index without waiting for the disk, for hints that no answer rests on.
    pub fn peek<T>(&self, look: impl FnOnce(&mut LogIndex) -> T) -> T {
        look(&mut self.state.lock().index)
    }

    /// Like [`peek`](Self::peek), but fails once the buffer is closed.
    pub fn gauge<T>(&self, look: impl FnOnce(&LogIndex) -> T) -> Result<T> {
        let state = self.state.lock();
        match state.health {
            Health::Closed => Err(closed()),
            _ => Ok(look(&state.index)),
        }
    }

    /// How often the index has been rebuilt for writing.
    pub fn resumes(&self) -> u64 {
        self.state.lock().resumes
    }

    /// The last write, unless its outcome is known.
    pub fn write_under_way(&self) -> Option<Commit> {
        let last_write = self.state.lock().last_write.clone();
        last_write.filter(|write| write.outcome().is_none())
    }

    /// Holds the reserve, unless the directory may be another's by now. Blocks.
    pub fn hold_reserve(&self) -> Result<()> {
        if matches!(self.state.lock().health, Health::Closed) {
            return Err(closed());
        }
        self.space.hold()
    }

    /// Compacts the log. Blocks.
    pub fn compact(&self, compaction: &Compaction) -> Result<()> {
        let resumes = self.resumes();
        let Err(cause) = self.log.compact(compaction) else {
            return Ok(());
        };
        if cause.kind() == LogErrorKind::DiskFull {
            // The failure may have stopped the log, and the reserve is still held. `heal` then
            // releases the reserve and resumes the log, so that the next compaction has room.
            self.note_failure(resumes, &cause);
        }
        Err(cause.into())
    }

    /// Fails all later calls, and gives the last write that is under way.
    pub fn stop(&self) -> Option<Commit> {
        let mut state = self.state.lock();
        state.health = Health::Closed;
        state.last_write.take()
    }

    async fn run<T>(
        self: &Arc<Self>,
        writes: bool,
        mut make: impl FnMut(&mut Change<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut failure = Error::new(ErrorKind::Unavailable, "the buffer's disk keeps failing");
        for _ in 0..ATTEMPTS {
            let Some(attempt) = self.attempt(writes, &mut make)? else {
                self.heal(writes).await?;
                continue;
            };
            let synced = match attempt.depends_on {
                None => return attempt.answer,
                // An event loop would block on the commit, as it may for a local sync.
                Some(Ok(commit)) if attempt.wrote && self.tenure.is_none() => {
                    event_loop::committed(commit).await
                }
                Some(Ok(commit)) => commit.await,
                Some(Err(cause)) => Err(cause),
            };
            let Err(cause) = synced else {
                return attempt.answer;
            };
            self.note_failure(attempt.resumes, &cause);
            failure = cause.into();
            let healed = self.heal(writes).await;
            // A resume makes the failed writes go for good. Without one, a crash could keep this one.
            if attempt.wrote && self.resumes() == attempt.resumes {
                return Err(Error::new(
                    ErrorKind::OutcomeUnknown,
                    format!("{failure}; the write may have been stored"),
                ));
            }
            healed?;
        }
        Err(failure)
    }

    /// Gives `None` if the log must be healed first.
    fn attempt<T>(
        &self,
        writes: bool,
        make: impl FnOnce(&mut Change<'_>) -> Result<T>,
    ) -> Result<Option<Attempt<T>>> {
        let state = &mut *self.state.lock();
        match state.health {
            Health::Closed => return Err(closed()),
            Health::Suspect => return Ok(None),
            Health::ReadOnly(_) if writes => return Ok(None),
            Health::ReadOnly(_) | Health::Good => {}
        }
        let mut change = Change::new(&mut state.index, &*self.log);
        let answer = make(&mut change);
        let wrote = matches!(change.submitted, Some(Ok(_)));
        if let (Some(committed), Some(Ok(commit))) = (&mut state.committed, &change.submitted) {
            committed.note(commit.clone(), &change.entries, change.index);
        }
        let depends_on = match change.submitted {
            Some(Ok(commit)) => Some(Ok(state.last_write.insert(commit).clone())),
            Some(Err(cause)) if !is_refusal(&cause) => Some(Err(cause)),
            _ => state.last_write.clone().map(Ok),
        };
        Ok(Some(Attempt {
            answer,
            depends_on,
            wrote,
            resumes: state.resumes,
        }))
    }

    fn note_failure(&self, resumes: u64, cause: &bucketlog_seglog::Error) {
        let mut state = self.state.lock();
        if state.resumes == resumes && matches!(state.health, Health::Good) {
            tracing::warn!(%cause, "a write to the buffer failed");
            state.health = Health::Suspect;
            if cause.kind() == LogErrorKind::DiskFull {
                self.space.note_full();
            }
        }
    }

    /// Makes the index right again and, if the disk allows, the log writable.
    async fn heal(self: &Arc<Self>, writes: bool) -> Result<()> {
        let try_to_heal = || {
            let indexed = Arc::clone(self);
            blocking::run(move || indexed.heal_blocking())
        };
        while let Some(under_way) = try_to_heal().await? {
            under_way.await.ok();
        }
        match &self.state.lock().health {
            Health::ReadOnly(cause) if writes => Err(cause.clone()),
            _ => Ok(()),
        }
    }

    /// Does nothing while `last_write` is under way, and gives that write to wait for.
    ///
    /// `Health::Suspect` does not mean that the log has stopped: a compaction that met a full disk
    /// sets it too. A `replay` that ran before `last_write` committed would lack that push, whose
    /// caller is told of success, and the next push would be given its offsets again.
    fn heal_blocking(&self) -> Result<Option<Commit>> {
        let _only_healer = self.healing.lock();
        let state = self.state.lock();
        let suspect = match state.health {
            Health::Good => return Ok(None),
            Health::Closed => return Err(closed()),
            Health::Suspect => true,
            Health::ReadOnly(_) => false,
        };
        if (state.last_write.as_ref()).is_some_and(|write| write.outcome().is_none()) {
            return Ok(state.last_write.clone());
        }
        drop(state);
        let resumed = self.resume_log();
        let index = suspect.then(|| replay_written(&self.log)).transpose();

        let mut state = self.state.lock();
        state.resumes += u64::from(resumed.is_ok());
        if let Some(index) = index? {
            state.index = index;
            state.last_write = None;
        }
        if !matches!(state.health, Health::Closed) {
            state.health = resumed.map_or_else(Health::ReadOnly, |()| Health::Good);
        }
        Ok(None)
    }

    /// Gives the log the reserve's room if it needs that, whatever it first failed of. Blocks.
    fn resume_log(&self) -> Result<()> {
        self.space.release_if_full();
        match self.log.resume() {
            Err(cause) if cause.kind() == LogErrorKind::DiskFull && !self.space.is_full() => {
                self.space.note_full();
                self.space.release();
                Ok(self.log.resume()?)
            }
            resumed => Ok(resumed?),
        }
    }
}

/// Replays a log that a buffer has written to. Blocks.
fn replay_written(log: &Arc<dyn TransactionLog>) -> Result<LogIndex> {
    replay(log)?.ok_or_else(|| incomplete("everything"))
}

/// Whether a log that did not take a write is as healthy as before.
fn is_refusal(cause: &bucketlog_seglog::Error) -> bool {
    matches!(
        cause.kind(),
        LogErrorKind::InvalidInput | LogErrorKind::Busy
    )
}

fn closed() -> Error {
    Error::new(ErrorKind::Unavailable, "the buffer is closed")
}
