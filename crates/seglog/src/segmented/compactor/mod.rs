//! Compaction: `judge` finds what is live in each sealed segment, and `rewrite` acts on that.
//!
//! Segments are replaced from the oldest to the newest, each run of them by one change of the
//! manifest. So a delete never goes before what it supersedes, wherever a crash falls.

mod judge;
mod rewrite;
mod source;

use std::collections::VecDeque;

use parking_lot::MutexGuard;

use super::{engine::Engine, round::Round};
use crate::{Compaction, CompactionReport, ErrorKind, Result, Seq};
use judge::Judge;
use rewrite::Rewriter;
use source::Source;

/// A compaction that is under way, and keeps out others.
struct Compactor<'a> {
    fruitless: MutexGuard<'a, Option<Round>>,
}

pub fn compact(engine: &Engine, options: &Compaction) -> Result<CompactionReport> {
    let mut compactor = Compactor {
        fruitless: engine.compaction.lock(),
    };
    engine.check_writable()?;
    let mut report = CompactionReport {
        bytes_before: engine.catalog.look(|view| view.size()),
        ..CompactionReport::default()
    };
    let mut round = |may_write| compactor.round(engine, options, may_write, &mut report);
    match round(true) {
        Err(error) if error.kind() == ErrorKind::DiskFull => {
            // Removing dead segments takes no room, and may make enough for the rest.
            if !round(false)? {
                return Err(error);
            }
            match round(true) {
                Err(error) if error.kind() != ErrorKind::DiskFull => return Err(error),
                _ => {}
            }
        }
        Err(error) if error.kind() == ErrorKind::Damaged => {
            // One segment that cannot be copied must not pin all the dead ones after it.
            round(false)?;
            return Err(error);
        }
        other => drop(other?),
    }
    report.bytes_after = engine.catalog.look(|view| view.size());
    Ok(report)
}

impl Compactor<'_> {
    /// Goes over the log once, and says whether that changed it.
    fn round(
        &mut self,
        engine: &Engine,
        options: &Compaction,
        may_write: bool,
        report: &mut CompactionReport,
    ) -> Result<bool> {
        let catalog = &engine.catalog;
        let (round, sealed, active) = engine.with_appender(|writer| -> Result<_> {
            // Nothing may be dropped for the sake of an entry that a power cut could still take.
            if writer.failure.is_none() {
                writer.sync(catalog)?;
                if options.includes_active() && may_write {
                    writer.seal(catalog)?;
                }
            }
            let active = writer.active.as_ref();
            let active = active.filter(|open| open.synced == open.len() && open.outline.resets > 0);
            let (sealed, start) = catalog.look(|view| {
                let extents = view.manifest.sealed.iter();
                let sealed: Vec<_> = extents.map(|extent| view.sealed_segment(extent)).collect();
                (sealed, view.manifest.start)
            });
            let round = Round {
                options: options.clone(),
                sealed: sealed.iter().map(|segment| segment.extent.id).collect(),
                start,
                active: active.map(|open| (open.claim.id, open.outline.resets)),
            };
            if sealed.is_empty() || self.fruitless.as_ref() == Some(&round) {
                return Ok((round, VecDeque::new(), None));
            }
            let sealed = sealed
                .into_iter()
                .map(|segment| Source::sealed(segment, start));
            Ok((round, sealed.collect(), active.map(Source::active)))
        })?;

        let before = *report;
        let mut judge = Judge::new(engine, options, round.start, may_write);
        let mut rewriter = Rewriter::new(engine, report, may_write);
        judge.run(sealed, active.as_ref(), |verdict| rewriter.push(verdict))?;
        rewriter.finish()?;
        let changed = *report != before;
        if may_write && !changed && !judge.has_young_deletes() {
            *self.fruitless = Some(round);
        }
        Ok(changed)
    }
}

pub fn drop_before(engine: &Engine, seq: Seq) -> Result<()> {
    let _alone = engine.compaction.lock();
    engine.check_writable()?;
    let catalog = &engine.catalog;
    let seq = engine.with_appender(|writer| -> Result<_> {
        writer.sync(catalog)?;
        let end = catalog.look(|view| view.manifest.last_committed.next());
        if seq >= end {
            writer.seal(catalog)?;
        }
        Ok(seq.min(end))
    })?;
    if seq <= catalog.look(|view| view.manifest.start.max(Seq::FIRST)) {
        return Ok(());
    }
    catalog.edit(None, |manifest| {
        manifest.start = seq;
        manifest.horizon.advance(seq.previous());
        manifest.sealed.retain(|extent| extent.last >= seq);
    })
}
