//! Checkpoints, and removing what they stand for.
//!
//! A checkpoint holds only answered slots, which every successor keeps too. So it is true whoever
//! puts it, and however late. Its writer removes only what lies before it, and never the marker that
//! ends an epoch. A writer that wakes after a takeover can thus do both, and harm nobody.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bucketlog_types::{Error, Result, blocking};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use crate::{
    contents::{Contents, Snapshot},
    folder::{CheckpointId, Folder},
    format::Position,
    shared::Shared,
    writer::{after, until},
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// For some epochs, the slot of the marker that is known to end them.
pub(crate) type EpochEnds = BTreeMap<u64, u64>;

pub(crate) struct Checkpoints {
    epoch_ends: EpochEnds,
    changed: Notify,
    /// The cost that the latest checkpoint covers. It is held while one is made.
    covered: tokio::sync::Mutex<u64>,
    failure: Mutex<Option<Error>>,
}

impl Checkpoints {
    pub fn new(epoch_ends: EpochEnds) -> Self {
        Self {
            epoch_ends,
            changed: Notify::new(),
            covered: tokio::sync::Mutex::new(0),
            failure: Mutex::default(),
        }
    }

    pub fn note_change(&self) {
        self.changed.notify_one();
    }

    /// Why the latest checkpoint failed, if it did.
    pub fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }
}

/// With `at_once`, the first is not put off, so that short-lived writers too get to clean up.
pub(crate) async fn run(shared: Arc<Shared>, at_once: bool) {
    let (checkpoints, options) = (&shared.checkpoints, &shared.options);
    let (mut due, mut pause) = (at_once.then(Instant::now), FIRST_PAUSE);
    loop {
        let covered = *checkpoints.covered.lock().await;
        let behind = shared.contents.lock().cost - covered;
        due = (behind > 0).then(|| due.unwrap_or_else(|| after(options.checkpoint_age)));
        let is_large = behind >= (options.checkpoint_bytes).max(2 * shared.contents.size());
        if !due.is_some_and(|due| is_large || due <= Instant::now()) {
            tokio::select! {
                biased;
                () = until(due) => {}
                () = checkpoints.changed.notified() => {}
            }
            continue;
        }
        // What is written from now on is left for the next one.
        let next_due = after(options.checkpoint_age);
        let failure = catch_up(&shared).await.err();
        checkpoints.failure.lock().clone_from(&failure);
        if let Some(cause) = failure {
            tracing::warn!("{cause}");
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        } else {
            (due, pause) = (Some(next_due), FIRST_PAUSE);
        }
    }
}

/// Puts a checkpoint and cleans up behind it, unless nothing has changed since the last.
pub(crate) async fn catch_up(shared: &Arc<Shared>) -> Result<()> {
    let mut covered = shared.checkpoints.covered.lock().await;
    if shared.contents.lock().cost == *covered {
        return Ok(());
    }
    let work = async {
        let own = Arc::clone(shared);
        let snapshot = move || own.contents.snapshot(own.options.compaction.as_ref());
        let snapshot = blocking::run(snapshot).await?;
        let (folder, cost) = (&shared.folder, snapshot.cost);
        let id = put(folder, snapshot).await?;
        (clean(folder, id, &shared.checkpoints.epoch_ends).await).map(|()| cost)
    };
    *covered = (work.await).map_err(|cause| cause.context("cannot checkpoint the log"))?;
    Ok(())
}

/// Puts a checkpoint without entries: for a new log, or at the marker that retires one.
pub(crate) async fn put_empty(folder: &Folder, at: Position) -> Result<CheckpointId> {
    // It goes after all others of its position.
    put(folder, Contents::empty((at, u64::MAX - 1)).snapshot(None)?).await
}

/// If the key is taken, an earlier attempt has put the same.
async fn put(folder: &Folder, Snapshot { id, bytes, .. }: Snapshot) -> Result<CheckpointId> {
    (folder.put(&folder.checkpoint_key(id), bytes).await).map(|_| id)
}

/// Removes what the checkpoint `own`, which is in the bucket, stands for. That includes whatever
/// has landed beyond the marker of an earlier epoch.
pub(crate) async fn clean(folder: &Folder, own: CheckpointId, ends: &EpochEnds) -> Result<()> {
    let listing = folder.list().await?;
    // These go first: a takeover trusts a free slot for as long as its checkpoint is the latest.
    let earlier = listing.checkpoints.into_iter().filter(|id| *id < own);
    (folder.remove(earlier.map(|id| folder.checkpoint_key(id)))).await?;
    let may_end_epoch = |at: &Position| ends.get(&at.epoch).is_none_or(|end| *end == at.slot);
    let slots = (listing.slots.into_iter())
        .filter(|(at, is_marker)| *at < own.0 && !(*is_marker && may_end_epoch(at)));
    (folder.remove(slots.map(|(at, _)| folder.slot_key(at)))).await
}
