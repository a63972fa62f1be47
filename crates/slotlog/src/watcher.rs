//! Looks for a successor's marker, so that a writer with nothing to put learns of it too.

use std::{sync::Arc, time::Duration};

use bucketlog_types::{Error, ErrorKind, Result};
use futures_util::future::try_join_all;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use crate::{format::MARKER_BYTES, shared::Shared};

const PERIOD: Duration = Duration::from_secs(1);
const LONGEST_LOOK: Duration = Duration::from_secs(2);

/// A look that began longer ago than this shows that the process was held up since.
const GOOD_FOR: Duration = Duration::from_millis(2500);

/// The same for a look that failed. It and the next may each take [`LONGEST_LOOK`].
const FAILED_FOR: Duration = Duration::from_secs(5);

pub(crate) struct Watcher(watch::Sender<Look>);

struct Look {
    began: Instant,
    failure: Option<Error>,
}

impl Look {
    fn is_recent(&self) -> bool {
        self.began.elapsed() < self.failure.as_ref().map_or(GOOD_FOR, |_| FAILED_FOR)
    }
}

impl Watcher {
    /// There was no successor at `began`.
    pub fn new(began: Instant) -> Self {
        let failure = None;
        Self(watch::Sender::new(Look { began, failure }))
    }

    /// Why the latest look failed, if it did.
    pub fn failure(&self) -> Option<Error> {
        self.0.borrow().failure.clone()
    }
}

pub(crate) async fn run(shared: Arc<Shared>) {
    loop {
        let due = shared.watcher.0.borrow().began + PERIOD;
        sleep_until(due).await;
        let began = Instant::now();
        let failure = match timeout(LONGEST_LOOK, confirm(&shared)).await {
            Ok(outcome) => outcome.err(),
            Err(_) => {
                let message = format!("{} does not answer", shared.folder.address());
                Some(Error::new(ErrorKind::Unavailable, message))
            }
        };
        shared.watcher.0.send_replace(Look { began, failure });
    }
}

/// Waits for the next look if the latest is overdue, and fails once the log has ended.
pub(crate) async fn check_current(shared: &Shared) -> Result<()> {
    if !shared.watcher.0.borrow().is_recent() {
        let mut looks = shared.watcher.0.subscribe();
        let recent = async { looks.wait_for(Look::is_recent).await.is_ok() };
        shared.ended.run_until_cancelled(recent).await;
    }
    Ok(shared.check_not_ended()?)
}

/// Fails if a successor had opened the log when this call began.
///
/// Its marker is in the first slot that is not this writer's: one that is under way, or the next.
pub(crate) async fn confirm(shared: &Shared) -> Result<()> {
    shared.check_not_ended()?;
    let (first, under_way) = shared.queue.lock().frontier();
    let slots = (0..=under_way).map(|count| first.later_by(count));
    let headers = try_join_all(slots.clone().map(|at| shared.folder.peek(at))).await?;
    // A slot that has since been answered and cleaned away may hold a marker that came too late.
    let (unanswered, _) = shared.queue.lock().frontier();
    let is_marker = |header: &bytes::Bytes| header.len() as u64 == MARKER_BYTES;
    if (slots.zip(headers))
        .any(|(at, header)| at >= unanswered && header.is_some_and(|header| is_marker(&header)))
    {
        shared.end_as_replaced();
    }
    Ok(shared.check_not_ended()?)
}
