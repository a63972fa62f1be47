//! Acting on verdicts: removing dead segments, and copying what is live in the rest.

use super::judge::Verdict;
use crate::{
    CompactionReport, Result,
    format::segment::Origin,
    segmented::{copier::Copier, directory::index_name, engine::Engine, segment::NOT_AS_LISTED},
};

/// A segment is small, and worth merging, below this fraction of the full size.
const SMALL_FRACTION: u64 = 4;
/// Copying this much is cheaper than keeping a file for it.
const TRIFLING_BYTES: u64 = 64 << 10;

pub struct Rewriter<'a> {
    engine: &'a Engine,
    report: &'a mut CompactionReport,
    may_write: bool,
    /// Neighbours that may become one segment.
    neighbours: Vec<Verdict>,
    live_bytes: u64,
}

impl<'a> Rewriter<'a> {
    pub fn new(engine: &'a Engine, report: &'a mut CompactionReport, may_write: bool) -> Self {
        Self {
            engine,
            report,
            may_write,
            neighbours: Vec::new(),
            live_bytes: 0,
        }
    }

    /// Takes the verdict on the next segment.
    pub fn push(&mut self, verdict: Verdict) -> Result<()> {
        let (live_bytes, full) = (verdict.tally.live_bytes, self.engine.options.segment_bytes);
        let is_small = self.may_write && live_bytes < full / SMALL_FRACTION;
        let joins = verdict.must_go || is_small;
        if !joins || self.live_bytes + live_bytes > full {
            self.finish()?;
        }
        if joins {
            self.live_bytes += live_bytes;
            self.neighbours.push(verdict);
        }
        Ok(())
    }

    /// Replaces the neighbours that have been gathered.
    pub fn finish(&mut self) -> Result<()> {
        let mut verdicts = std::mem::take(&mut self.neighbours);
        let mut remaining = std::mem::take(&mut self.live_bytes);
        // A segment that may stay is merged only with something of its own order of size.
        // Otherwise it would be copied again for every crumb that lands beside it.
        let mut merging = false;
        verdicts.retain(|verdict| {
            let own = verdict.tally.live_bytes;
            remaining -= own;
            let is_worth_merging = remaining > 0 && own <= TRIFLING_BYTES.max(2 * remaining);
            merging |= own > 0 && (verdict.must_go || is_worth_merging);
            merging || own == 0
        });
        if verdicts.is_empty() {
            return Ok(());
        }
        self.replace(&verdicts)
    }

    fn replace(&mut self, verdicts: &[Verdict]) -> Result<()> {
        let catalog = &self.engine.catalog;
        let ids: Vec<_> = verdicts
            .iter()
            .map(|v| v.source.segment.extent.id)
            .collect();
        let mut copy = None;
        if verdicts
            .iter()
            .any(|verdict| verdict.tally.live_entries > 0)
        {
            let mut copier = Copier::new(catalog.create_segment(Origin::Copy)?);
            for verdict in verdicts
                .iter()
                .filter(|verdict| verdict.tally.live_entries > 0)
            {
                self.copy_live(verdict, &mut copier)?;
            }
            copy = Some(copier.finish()?);
        } else if !self.may_write {
            // On a disk with no block left, these make room for the manifest.
            ids.iter()
                .for_each(|&id| catalog.directory.discard(&index_name(id)));
        }
        catalog.edit(copy.as_ref().map(|copy| &copy.claim), |manifest| {
            manifest.sealed.retain(|extent| !ids.contains(&extent.id));
            manifest
                .sealed
                .extend(copy.as_ref().map(|copy| copy.outline.extent));
            manifest.sealed.sort_by_key(|extent| extent.first);
            for verdict in verdicts
                .iter()
                .filter(|verdict| verdict.tally.expired_deletes > 0)
            {
                manifest.horizon.advance(verdict.tally.last_expired_delete);
            }
        })?;

        self.report.segments_written += u64::from(copy.is_some());
        for Verdict { source, tally, .. } in verdicts {
            self.report.entries_dropped += source.segment.extent.entries - tally.live_entries;
            self.report.deletes_dropped += tally.expired_deletes;
            match tally.live_entries {
                0 => self.report.segments_removed += 1,
                _ => self.report.segments_rewritten += 1,
            }
        }
        Ok(())
    }

    fn copy_live(
        &self,
        Verdict { source, tally, .. }: &Verdict,
        copier: &mut Copier,
    ) -> Result<()> {
        let mut copied = 0;
        source.for_each_chosen(&tally.live, |entry| {
            self.engine.check_writable()?;
            copied += 1;
            copier.push(entry)
        })?;
        if copied != tally.live_entries {
            return Err(source.segment.index_error(NOT_AS_LISTED));
        }
        Ok(())
    }
}
