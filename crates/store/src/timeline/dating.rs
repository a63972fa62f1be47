//! Dates the objects of a listing, which has no push times, by asking only a few of them.

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{ErrorKind, Result, Timestamp};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{FEW_OBJECTS, Period, REQUESTS_AT_ONCE};
use crate::{object::Index, read_only::ReadOnlyBucket};

/// What to do about an object that cannot tell its time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnDamage {
    /// It may only have been merged away, and the time of the next would then hide its records.
    Fail,
    AskTheNext,
}

/// Gives each object a `newest_push` that is on the right side of either end of `period`.
///
/// It bisects. The objects between two whose times rise are taken to lie between those times, and
/// get the earlier. Where the times fall, or lie in the future, the clock has stepped, and it goes on
/// until it has found the place. So a step misleads it only about the records with the wrong times.
pub(crate) async fn date(
    bucket: &ReadOnlyBucket,
    objects: &mut [PersistedObject],
    period: Period,
    now: Timestamp,
    on_damage: OnDamage,
) -> Result<()> {
    let mut unasked = match objects.len() {
        count @ ..=FEW_OBJECTS => Vec::from_iter(0..count),
        count => vec![0, count - 1],
    };
    let mut asked: Vec<usize> = Vec::new();
    let side = |time| (time >= period.since, period.ends_by(time));
    while !unasked.is_empty() {
        let answers =
            stream::iter(unasked.clone()).map(|at| newest_push(bucket, &objects[at..], on_damage));
        let times: Vec<_> = answers.buffered(REQUESTS_AT_ONCE).try_collect().await?;
        for (at, time) in unasked.drain(..).zip(times) {
            objects[at].newest_push = time;
            asked.push(at);
        }
        asked.sort_unstable();
        for &[first, last] in asked.array_windows() {
            let (early, late) = (objects[first].newest_push, objects[last].newest_push);
            let is_settled = early <= late && late <= now && side(early) == side(late);
            if last - first > 1 && !is_settled {
                unasked.push(first.midpoint(last));
            }
        }
    }
    for &[first, last] in asked.array_windows() {
        let time = objects[first].newest_push;
        (objects[first..last].iter_mut()).for_each(|object| object.newest_push = time);
    }
    Ok(())
}

/// That of the first of `objects` that can tell, so that damage fails only the reads that need the object.
async fn newest_push(
    bucket: &ReadOnlyBucket,
    objects: &[PersistedObject],
    on_damage: OnDamage,
) -> Result<Timestamp> {
    for object in objects {
        match Index::fetch(bucket, &object.key, object.stored_bytes).await {
            Err(cause)
                if cause.kind() == ErrorKind::Damaged && on_damage == OnDamage::AskTheNext => {}
            index => return Ok(index?.trailer.newest_push),
        }
    }
    // Nothing bounds the time of the last ones, so they count as a step into the future.
    Ok(Timestamp::from_millis(u64::MAX))
}
