//! Puts a checkpoint whenever one is due, and cleans up behind it.

use std::{sync::Arc, time::Duration};

use bucketlog_types::{Result, blocking};
use tokio::time::{Instant, sleep};

use super::writer::{after, until};
use crate::{
    checkpoints::{Latest, clean, put},
    shared::Shared,
};

/// A checkpoint is due once a replay of the slots since the last would cost this much, and also twice
/// the log's size.
const CHECKPOINT_BYTES: u64 = 16 << 20;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// With `at_once`, the first is not put off, so that short-lived writers too get to clean up.
pub(crate) async fn run(shared: Arc<Shared>, at_once: bool) {
    let (checkpoints, options) = (&shared.checkpoints, &shared.options);
    let (mut due, mut cleaning_due) = (at_once.then(Instant::now), None);
    let mut pause = FIRST_PAUSE;
    loop {
        let behind = cost_since(&shared, *checkpoints.latest.lock().await);
        due = (behind > 0).then(|| due.unwrap_or_else(|| after(options.checkpoint_age)));
        let is_large = behind >= CHECKPOINT_BYTES.max(2 * shared.contents.size());
        let is_due = due.is_some_and(|due| is_large || due <= Instant::now());
        if !is_due && cleaning_due.is_none_or(|due| Instant::now() < due) {
            tokio::select! {
                biased;
                () = until(due) => {}
                () = until(cleaning_due) => {}
                () = checkpoints.changed.notified() => {}
            }
            continue;
        }
        let work = async {
            if is_due {
                // What is written from now on is left for the next one.
                let next_due = after(options.checkpoint_age);
                put_if_behind(&shared).await?;
                (due, cleaning_due) = (Some(next_due), Some(Instant::now()));
            }
            clean_behind_latest(&shared).await
        };
        let failure = work.await.err();
        checkpoints.failure.lock().clone_from(&failure);
        if let Some(cause) = failure {
            tracing::warn!("{cause}");
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        } else {
            // An earlier writer that wakes may still put a slot or a checkpoint, at any time.
            let again = after(options.checkpoint_age.max(LONGEST_PAUSE));
            (cleaning_due, pause) = (Some(again), FIRST_PAUSE);
        }
    }
}

/// Puts a checkpoint, unless nothing has changed since the last, and cleans up behind it.
pub(crate) async fn catch_up(shared: &Arc<Shared>) -> Result<()> {
    put_if_behind(shared).await?;
    clean_behind_latest(shared).await
}

fn cost_since(shared: &Shared, latest: Option<Latest>) -> u64 {
    shared.contents.lock().cost - latest.map_or(0, |latest| latest.cost)
}

async fn put_if_behind(shared: &Arc<Shared>) -> Result<()> {
    let mut latest = shared.checkpoints.latest.lock().await;
    if cost_since(shared, *latest) == 0 {
        return Ok(());
    }
    let work = async {
        let own = Arc::clone(shared);
        let snapshot = move || own.contents.snapshot(own.options.compaction.as_ref());
        let snapshot = blocking::run(snapshot).await?;
        let cost = snapshot.cost;
        (put(&shared.folder, snapshot).await).map(|id| Latest { id, cost })
    };
    *latest =
        Some((work.await).map_err(|cause| cause.context("cannot compact the log in the bucket"))?);
    Ok(())
}

async fn clean_behind_latest(shared: &Shared) -> Result<()> {
    let Some(Latest { id, .. }) = *shared.checkpoints.latest.lock().await else {
        return Ok(());
    };
    let checkpoints = &shared.checkpoints;
    let from = checkpoints.cleaned.lock().list_from();
    (clean(&shared.folder, from, id, &checkpoints.epoch_ends).await)
        .map_err(|cause| cause.context("cannot remove the log's old objects"))?;
    checkpoints.cleaned.lock().note(from, id.0);
    Ok(())
}
