//! Puts the slots, several at a time, and answers their writes in order.

use std::{collections::VecDeque, future::pending, sync::Arc, time::Duration};

use bucketlog_s3::Put;
use bucketlog_seglog::ErrorKind as LogErrorKind;
use bucketlog_types::{Error, ErrorKind, Result, blocking::compute};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    contents::REQUEST_COST,
    folder::Folder,
    format::{Draft, Kind, Object, Position},
    shared::{Shared, next_seqs},
};

const PUTS_AT_ONCE: usize = 16;

/// An attempt with no answer after this long is begun anew, with twice the time, up to 24 seconds.
const FIRST_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_DOUBLINGS: u32 = 3;

/// What a slow link needs for a MiB.
const MIB_TIME: Duration = Duration::from_secs(1);

/// Short enough that adding it to an `Instant` cannot overflow.
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Why the latest attempt at a put has failed.
type LastFailure = Arc<Mutex<Option<Error>>>;

struct Slot {
    at: Position,
    kind: Kind,
    allowance: Allowance,
    failure: LastFailure,
    /// Gives the slot's bytes once they are in the bucket, or `None` if another's are.
    put: AbortOnDropHandle<Result<Option<Bytes>>>,
}

/// The time that a put may take. Puts share the link, so it grows with those that begin later.
struct Allowance {
    began: Instant,
    fixed: Duration,
    for_each_mib: Duration,
    most_bytes: usize,
}

impl Allowance {
    fn new(fixed: Duration, for_each_mib: Duration) -> Self {
        Self {
            began: Instant::now(),
            fixed: fixed.min(YEAR),
            for_each_mib,
            most_bytes: 0,
        }
    }

    fn grow(&mut self, shared: &Shared) {
        self.most_bytes = self.most_bytes.max(shared.queue.lock().bytes_under_way());
    }

    fn end(&self) -> Instant {
        self.began + self.fixed + self.for_each_mib * (self.most_bytes >> 20) as u32
    }

    async fn run_out(mut self, shared: &Shared) {
        self.grow(shared);
        while Instant::now() < self.end() {
            sleep_until(self.end()).await;
            self.grow(shared);
        }
    }
}

pub(crate) async fn run(shared: Arc<Shared>) {
    let mut under_way = VecDeque::<Slot>::new();
    let mut next_put = Instant::now();
    loop {
        let (has_slot, is_urgent, is_healthy) = {
            let queue = shared.queue.lock();
            (
                queue.has_slot(),
                queue.is_urgent(),
                queue.check_healthy().is_ok(),
            )
        };
        let may_put = has_slot && under_way.len() < PUTS_AT_ONCE;
        if may_put && (is_urgent || next_put <= Instant::now()) {
            next_put = after(shared.options.interval);
            under_way.extend(begin_put(&shared));
            (under_way.iter_mut()).for_each(|slot| slot.allowance.grow(&shared));
            continue;
        }
        let deadline = (under_way.front().filter(|_| is_healthy)).map(|slot| slot.allowance.end());
        tokio::select! {
            biased;
            (at, kind, outcome) = oldest(&mut under_way) => match answer(&shared, at, kind, outcome).await {
                Ok(()) => {}
                Err(cause) => return shared.end(bucketlog_seglog::Error::new(LogErrorKind::Io, cause)),
            },
            () = until(deadline) => {
                let cause = under_way.front().and_then(|slot| slot.failure.lock().clone());
                fail_writes(&shared, cause);
            }
            () = until(may_put.then_some(next_put)) => {}
            () = shared.queued.notified() => {}
        }
    }
}

/// The instant that lies `time` ahead, or a year if that is less.
pub(crate) fn after(time: Duration) -> Instant {
    Instant::now() + time.min(YEAR)
}

pub(crate) async fn until(instant: Option<Instant>) {
    match instant {
        Some(instant) => sleep_until(instant).await,
        None => pending().await,
    }
}

fn begin_put(shared: &Arc<Shared>) -> Option<Slot> {
    let (at, kind, draft) = shared.queue.lock().cut()?;
    let failure = LastFailure::default();
    let put = settle(Arc::clone(shared), at, kind, draft, Arc::clone(&failure));
    Some(Slot {
        at,
        kind,
        allowance: Allowance::new(shared.options.patience, MIB_TIME),
        failure,
        put: AbortOnDropHandle::new(tokio::spawn(put)),
    })
}

async fn oldest(under_way: &mut VecDeque<Slot>) -> (Position, Kind, Result<Option<Bytes>>) {
    let Some(slot) = under_way.front_mut() else {
        return pending().await;
    };
    let outcome = (&mut slot.put).await.unwrap_or_else(|cause| {
        let message = format!("a write to the bucket ended early: {cause}");
        Err(Error::new(ErrorKind::Unavailable, message))
    });
    let (at, kind) = (slot.at, slot.kind);
    under_way.pop_front();
    (at, kind, outcome)
}

/// Puts the slot, for as long as it takes to learn whose it is.
async fn settle(
    shared: Arc<Shared>,
    at: Position,
    kind: Kind,
    draft: Draft,
    failure: LastFailure,
) -> Result<Option<Bytes>> {
    let size = draft.bytes();
    let bytes = compute(size as u64, move || Ok(draft.finish(kind, at))).await?;
    let (mut doublings, mut pause) = (0, FIRST_PAUSE);
    loop {
        // The time for each MiB goes on doubling, so that a slot gets through any link that works.
        let allowance = Allowance::new(
            FIRST_TIMEOUT * (1 << doublings.min(MOST_DOUBLINGS)),
            MIB_TIME * (1 << doublings.min(10)),
        );
        tokio::select! {
            biased;
            outcome = put_own(&shared.folder, at, &bytes) => match outcome {
                Ok(is_own) => return Ok(is_own.then_some(bytes)),
                Err(cause) => *failure.lock() = Some(cause),
            },
            () = allowance.run_out(&shared) => doublings += 1,
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Tells whether the slot now holds `bytes`. The header has their checksum, so it is enough to compare.
pub(crate) async fn put_own(folder: &Folder, at: Position, bytes: &Bytes) -> Result<bool> {
    let key = folder.slot_key(at);
    if folder.put(&key, bytes.clone()).await? == Put::Created {
        return Ok(true);
    }
    let there = folder.peek(at).await?.ok_or_else(|| {
        let message = format!("{} was removed during its put", folder.address_of(&key));
        Error::new(ErrorKind::Unavailable, message)
    })?;
    Ok(!there.is_empty() && bytes.starts_with(&there))
}

/// Commits the oldest slot, whose put has ended.
async fn answer(
    shared: &Arc<Shared>,
    at: Position,
    kind: Kind,
    outcome: Result<Option<Bytes>>,
) -> Result<()> {
    let Some(bytes) = outcome? else {
        shared.end_as_replaced();
        return pending().await;
    };
    let (shared, slot) = (Arc::clone(shared), Object::own(kind, &bytes));
    compute(slot.bytes(), move || {
        let mut progress = shared.contents.lock();
        let is_void = matches!(kind, Kind::Void { .. });
        let has_failed = shared.queue.lock().check_healthy().is_err();
        if !has_failed {
            shared.contents.add(&slot)?;
        }
        // A checkpoint among failed slots would have a replay take the later ones without the earlier.
        if is_void || !has_failed {
            progress.next = at.later_by(1);
        }
        progress.cost += slot.bytes() + REQUEST_COST;
        let answers = shared.queue.lock().note_landed(kind);
        answers.give();
        if is_void {
            tracing::info!("the log in {} takes writes again", shared.folder.address());
        }
        shared.checkpoints.note_change();
        Ok(())
    })
    .await
}

fn fail_writes(shared: &Shared, cause: Option<Error>) {
    let message = match cause {
        Some(cause) => format!("cannot write to the log: {cause}"),
        None => format!(
            "cannot write to the log: {} does not answer; try again later",
            shared.folder.address()
        ),
    };
    tracing::warn!("{message}");
    let cause = bucketlog_seglog::Error::new(LogErrorKind::Io, message);
    let next_seqs = next_seqs(&shared.contents);
    let answers = shared.queue.lock().fail(cause, next_seqs);
    answers.give();
}
