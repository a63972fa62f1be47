//! Which objects may hold the records of a period, by the time of each one's newest push.
//!
//! That time rules out exactly the objects before a period. The objects after it would take their
//! oldest push, which only each object itself knows. So an object is taken to lie after a period only
//! where the times around it rise. Wherever they fall, or lie in the future, the clock has stepped,
//! and the objects there are asked.
//!
//! This misses a record only if the clock was set back, and had caught up again by the end of the
//! next object. No time outside that record's own object then tells of it.

mod dating;
mod period;

use bucketlog_buffer::StoreState;
use bucketlog_reporting::PersistedObject;
use bucketlog_types::{OffsetRange, Result, Timestamp};
pub(crate) use dating::{OnDamage, date};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
pub(crate) use period::Period;

use crate::{object::Index, read_only::ReadOnlyBucket};

/// So few objects are all asked. That takes one round of requests, and rests on no guess.
const FEW_OBJECTS: usize = 16;

const REQUESTS_AT_ONCE: usize = 16;

/// The runs of objects that may hold records of `period`, as offsets, in order.
///
/// `objects` follow one another, and `now` is on the clock that dated them.
pub(crate) async fn spans(
    objects: impl Stream<Item = Result<PersistedObject>>,
    period: Period,
    now: Timestamp,
) -> Result<Vec<OffsetRange>> {
    let mut objects = std::pin::pin!(objects);
    let (mut candidates, mut not_too_old) = (Vec::new(), Vec::new());
    let (mut before, mut count) = ([None; 2], 0);
    let mut next = objects.try_next().await?;
    while let Some(object) = next {
        next = objects.try_next().await?;
        count += 1;
        let newest = object.newest_push;
        // Pushes that race can be dated out of order, so the first object past the end is asked too.
        let after = next.as_ref().map(|next| next.newest_push);
        let rising = [period.until, before[0], before[1], Some(newest), after];
        let is_later = period.until.is_some() && rising.is_sorted() && newest <= now;
        // A lost object cannot be asked, so it fails only the reads that it likely belongs to.
        let is_lost_later = object.is_lost() && before[1].is_some_and(|at| period.ends_by(at));
        if newest >= period.since && !is_lost_later {
            if !is_later {
                add_span(&mut candidates, object.key.range);
            }
            if count <= FEW_OBJECTS {
                add_span(&mut not_too_old, object.key.range);
            }
        }
        before = [before[1], Some(newest)];
    }
    Ok(if count <= FEW_OBJECTS {
        not_too_old
    } else {
        candidates
    })
}

/// Adds `span`, which lies after the others, and joins it to the last if they touch.
pub(crate) fn add_span(spans: &mut Vec<OffsetRange>, span: OffsetRange) {
    match spans.last_mut() {
        Some(last) if last.end == span.start => last.end = span.end,
        _ => spans.push(span),
    }
}

/// Those of a store's `objects` that hold a record of `period` which is not trimmed away.
pub(crate) async fn objects_of(
    bucket: &ReadOnlyBucket,
    state: &StoreState,
    mut objects: Vec<PersistedObject>,
    period: Period,
    now: Timestamp,
) -> Result<Vec<PersistedObject>> {
    let spans = spans(stream::iter(objects.clone()).map(Ok), period, now).await?;
    objects.retain(|object| {
        !object.is_lost() && spans.iter().any(|span| span.overlaps(object.key.range))
    });
    let kept = OffsetRange::new(state.first_offset, state.count);
    let ask = |object: PersistedObject| async move {
        if period.holds(object.newest_push) && object.key.range.start >= kept.start {
            return Ok(Some(object));
        }
        let index = Index::fetch(bucket, &object.key, object.stored_bytes).await?;
        let times = index.fetch_push_times(bucket).await?;
        let has_one = times.runs_in(kept).any(|(_, time)| period.holds(time));
        Ok(has_one.then_some(object))
    };
    let answers = stream::iter(objects).map(ask).buffered(REQUESTS_AT_ONCE);
    answers
        .try_filter_map(|object| std::future::ready(Ok(object)))
        .try_collect()
        .await
}
