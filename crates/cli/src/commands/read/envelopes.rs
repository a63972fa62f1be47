//! Rewrites records in envelopes on their way to an export.

use bucketlog::Result;
use bucketlog_formats::{Envelopes, ExportOptions};
use bucketlog_types::blocking::compute;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::backend::Pieces;

/// The `pieces` of envelopes, as an export with `options.for_envelopes()` takes them.
pub fn rewritten(pieces: Pieces, options: &ExportOptions) -> Result<Pieces> {
    let Some(envelopes) = Envelopes::new(options)? else {
        return Ok(pieces);
    };
    let rewritten = stream::try_unfold((pieces, envelopes), async |(mut pieces, mut envelopes)| {
        let Some(mut piece) = pieces.try_next().await? else {
            return Ok(None);
        };
        let rewrite = compute(piece.lines.len() as u64, move || {
            let (mut out, mut taken) = (Vec::with_capacity(piece.lines.len()), 0);
            while taken < piece.lines.len() {
                taken += envelopes.rewrite(&piece.lines[taken..], &mut out)?;
            }
            piece.lines = out.into();
            Ok(Some((piece, (pieces, envelopes))))
        });
        rewrite.await
    });
    Ok(rewritten.boxed())
}
