//! Pages through the catalog's objects for a range, which must be all there. It leaps over what is ruled out.
//!
//! If a merge has joined objects of two pages meanwhile, the stream fails, and its reader looks again.

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, Offset, OffsetRange, Result, StoreName};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::download::Usage;
use crate::index::RuledOut;

/// Small, since a read may stop soon.
const PAGE: usize = 64;

pub(super) fn forwards(
    usage: Usage,
    store: StoreName,
    range: OffsetRange,
    ruled_out: RuledOut,
) -> impl Stream<Item = Result<PersistedObject>> {
    let pages = stream::try_unfold(
        (usage, store, ruled_out, range),
        move |(usage, store, ruled_out, mut rest)| async move {
            let wanted = ruled_out.shorten(rest);
            if wanted.is_empty() {
                return Ok::<_, Error>(None);
            }
            let (page, held) = page(&usage, &store, wanted).await?;
            if rest.start > range.start && held.start < rest.start {
                return Err(merged_meanwhile(&store, held));
            }
            rest.start = held.end;
            Ok(Some((
                stream::iter(page).map(Ok),
                (usage, store, ruled_out, rest),
            )))
        },
    );
    pages.try_flatten()
}

/// The catalog pages only forwards, so this asks for a window at the end of the range, and fits the
/// window's width to a page.
pub(super) fn backwards(
    usage: Usage,
    store: StoreName,
    range: OffsetRange,
    ruled_out: RuledOut,
) -> impl Stream<Item = Result<PersistedObject>> {
    let pages = stream::try_unfold(
        (usage, store, ruled_out, range, 1_u64),
        move |(usage, store, ruled_out, mut rest, mut width)| async move {
            let wanted = ruled_out.shorten(rest);
            if wanted.is_empty() {
                return Ok(None);
            }
            loop {
                let start = (wanted.start).max(Offset::new(wanted.end.get().saturating_sub(width)));
                let (page, held) =
                    page(&usage, &store, OffsetRange::new(start, wanted.end)).await?;
                if held.end < wanted.end {
                    width = (wanted.end - start) / 2;
                    continue;
                }
                if rest.end < range.end && held.end > rest.end {
                    return Err(merged_meanwhile(&store, held));
                }
                let growth = if page.len() < PAGE / 2 { 2 } else { 1 };
                (width, rest.end) = ((wanted.end - held.start).saturating_mul(growth), held.start);
                return Ok::<_, Error>(Some((
                    stream::iter(page.into_iter().rev()).map(Ok),
                    (usage, store, ruled_out, rest, width),
                )));
            }
        },
    );
    pages.try_flatten()
}

fn merged_meanwhile(store: &StoreName, held: OffsetRange) -> Error {
    let message =
        format!("the writer's list has objects that overlap, among {held} of store {store}");
    Error::new(ErrorKind::Damaged, message)
}

/// The first objects of `range`, and the offsets that they hold.
async fn page(
    usage: &Usage,
    store: &StoreName,
    range: OffsetRange,
) -> Result<(Vec<PersistedObject>, OffsetRange)> {
    let page = (usage
        .reporting
        .get_objects(store, usage.generation, range, PAGE))
    .await?;
    let held = match (page.first(), page.last()) {
        (Some(first), Some(last)) if first.key.range.start <= range.start => {
            OffsetRange::new(first.key.range.start, last.key.range.end)
        }
        _ => {
            let message = format!(
                "the writer's list has no object for offset {} of store {store}",
                range.start
            );
            return Err(Error::new(ErrorKind::Damaged, message));
        }
    };
    Ok((page, held))
}
