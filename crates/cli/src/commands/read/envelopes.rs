//! Rewrites records in envelopes on their way to an export.

use bucketlog::{Error, OffsetRange, Result};
use bucketlog_formats::{Envelopes, ExportOptions};
use bucketlog_types::blocking::compute;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::backend::{Piece, Pieces};

/// The `pieces` of envelopes, as an export with `options.for_envelopes()` takes them.
pub fn rewritten(pieces: Pieces, options: &ExportOptions) -> Result<Pieces> {
    let Some(envelopes) = Envelopes::new(options)? else {
        return Ok(pieces);
    };
    let steps = stream::try_unfold((pieces, envelopes), async |(mut pieces, mut envelopes)| {
        let Some(piece) = pieces.try_next().await? else {
            return Ok(None);
        };
        let step = compute(piece.lines.len() as u64, move || {
            let (piece, failure) = rewrite(&mut envelopes, piece);
            let outcomes = [Some(Ok(piece)), failure.map(Err)].into_iter().flatten();
            Ok(Some((stream::iter(outcomes), (pieces, envelopes))))
        });
        step.await
    });
    Ok(steps.try_flatten().boxed())
}

/// With a failure, the piece ends just before the record that failed.
fn rewrite(envelopes: &mut Envelopes, mut piece: Piece) -> (Piece, Option<Error>) {
    let (mut out, mut taken, mut failure) = (Vec::with_capacity(piece.lines.len()), 0, None);
    while taken < piece.lines.len() && failure.is_none() {
        match envelopes.rewrite(&piece.lines[taken..], &mut out) {
            Ok(more) => taken += more,
            Err(cause) => failure = Some(cause),
        }
    }
    if failure.is_some() {
        let mut kept = out.iter().filter(|byte| **byte == b'\n').count() as u64;
        for run in std::mem::take(&mut piece.runs) {
            if kept < run.count() {
                piece.runs.push(OffsetRange::starting_at(run.start, kept));
                piece.next = run.start + kept;
                break;
            }
            kept -= run.count();
            piece.runs.push(run);
        }
    }
    piece.lines = out.into();
    (piece, failure)
}
