//! A pass through one store's catalog, which merges each group that is due.

use std::{collections::BTreeSet, ops::Range};

use bucketlog_buffer::StoreState;
use bucketlog_reporting::PersistedObject;
use bucketlog_types::{Error, ErrorKind, Offset, OffsetRange, Result};

use super::{
    Merged, Merger,
    choice::{Bounds, Windows, too_large},
    gather::{Stop, gather},
};
use crate::{
    Finding,
    catalog::Catalog,
    finding,
    meta::StoreMeta,
    object::{self, Index, Unpacked},
    states::States,
};

/// One full object that compresses unusually well must not make tiny ones seem full.
const BEST_USUAL_COMPRESSION: u64 = 64;

pub(super) struct Pass<'a> {
    pub merger: &'a Merger,
    pub state: StoreState,
    /// Whether a caller waits for it. It then also merges a few objects, and looks at every key.
    pub is_asked_for: bool,
    pub report: &'a mut Merged,
}

/// The objects that a pass has yet to go through.
pub(super) struct Walk {
    objects: Vec<PersistedObject>,
    /// Where the current run begins. All before it are settled.
    at: usize,
    bounds: Bounds,
}

impl Walk {
    /// Where the next pass may begin.
    pub fn settled_below(&self, state: &StoreState) -> Offset {
        (self.objects.get(self.at)).map_or(state.emptied, |open| open.key.range.start)
    }
}

impl Pass<'_> {
    /// Gives the offset below which all is settled, or `None` if the store changed under it.
    pub async fn run(&mut self, from: Offset) -> Result<Option<Offset>> {
        self.merger.fence.allow_merging(&self.state.name).await?;
        let barriers = self.finish_leftovers().await?;
        let mut walk = self.walk(from, barriers).await?;
        while let Some(group) = self.next_group(&mut walk).await? {
            self.merger.scheduler.check_not_stopping()?;
            if !self.merge_first_of(&mut walk, group).await? {
                return Ok(None);
            }
        }
        Ok(Some(walk.settled_below(&self.state)))
    }

    pub async fn walk(&self, from: Offset, mut barriers: BTreeSet<Offset>) -> Result<Walk> {
        let (merger, state) = (self.merger, &self.state);
        // The object before `from` tells whether the clock has stepped there.
        let start = state.first_offset.max(from.get().saturating_sub(1).into());
        let persisted = OffsetRange::new(start, state.emptied);
        let mut objects = merger.reporting.objects_in(state, persisted).await?;
        objects.retain(|object| object.key.range.end <= state.emptied);
        barriers.insert(from);
        let bounds = Bounds {
            small_below: merger.max_bytes / 2,
            barriers,
            windows: Windows::for_retention(merger.rules.retain(&state.name)),
            now: merger.buffer.now().await?,
            is_growing: !state.is_complete(),
        };
        Ok(Walk {
            objects,
            at: 0,
            bounds,
        })
    }

    /// Moves on to the first run with something to merge, and gives that.
    pub async fn next_group(&self, walk: &mut Walk) -> Result<Option<Range<usize>>> {
        while walk.at < walk.objects.len() {
            let run = walk.bounds.run_from(&walk.objects, walk.at);
            if !run.is_closed {
                return self
                    .group_in_open_run(&walk.objects, walk.at..run.end)
                    .await;
            }
            if run.end - walk.at > 1 {
                return Ok(Some(walk.at..run.end));
            }
            walk.at = run.end;
        }
        Ok(None)
    }

    /// Splits the run at each object that must wait for more neighbours.
    async fn group_in_open_run(
        &self,
        objects: &[PersistedObject],
        run: Range<usize>,
    ) -> Result<Option<Range<usize>>> {
        let mut parts = vec![run];
        while let Some(part) = parts.pop() {
            if part.len() > 1 {
                let Some(at) = self.first_that_waits(&objects[part.clone()]).await? else {
                    return Ok(Some(part));
                };
                parts.extend([part.start + at + 1..part.end, part.start..part.start + at]);
            }
        }
        Ok(None)
    }

    async fn first_that_waits(&self, group: &[PersistedObject]) -> Result<Option<usize>> {
        for at in too_large(group) {
            // An object's first merge is always within the bound. But the timer's would then be of pairs.
            if !self.is_asked_for {
                return Ok(Some(at));
            }
            match Index::fetch(&self.merger.bucket, &group[at].key, group[at].stored_bytes).await {
                Ok(index) if index.is_merged() => return Ok(Some(at)),
                Err(cause) if cause.kind() != ErrorKind::Damaged => return Err(cause),
                // Gathering reports damage.
                _ => {}
            }
        }
        Ok(None)
    }

    /// Merges as many of the group's objects as fit, and notes what stopped it. Gives `false` if
    /// the store has changed.
    async fn merge_first_of(&mut self, walk: &mut Walk, group: Range<usize>) -> Result<bool> {
        let (objects, max_bytes) = (&walk.objects[group.clone()], self.merger.max_bytes);
        let _turn = self.merger.merges.acquire().await;
        let gathered = gather(&self.merger.bucket, objects, max_bytes).await?;
        let (inputs, rest) = objects.split_at(gathered.count);
        if let (Some(stop), [next, ..]) = (gathered.stop, rest) {
            let (bounds, range) = (&mut walk.bounds, next.key.range);
            match stop {
                Stop::NoRoom => bounds
                    .barriers
                    .extend([objects[0].key.range.start, range.start]),
                Stop::NotSmall => {
                    // The store's other full objects are about as large, and need not be asked.
                    let likely_full =
                        (next.stored_bytes / 2).max(max_bytes / BEST_USUAL_COMPRESSION);
                    bounds.small_below = bounds.small_below.min(likely_full);
                    bounds.barriers.extend([range.start, range.end]);
                }
                Stop::Damaged(cause) => {
                    if !self.note_if_damaged(next, cause).await? {
                        return Ok(false);
                    }
                    bounds.barriers.extend([range.start, range.end]);
                }
            }
        }
        if inputs.len() > 1 {
            let Some(wide) = self.replace(inputs, gathered.contents).await? else {
                return Ok(false);
            };
            (walk.objects).splice(group.start..group.start + gathered.count, [wide]);
        }
        Ok(true)
    }

    pub async fn replace(
        &mut self,
        inputs: &[PersistedObject],
        contents: Unpacked,
    ) -> Result<Option<PersistedObject>> {
        let wide = self.merger.replace(&self.state, inputs, contents).await?;
        if wide.is_some() {
            self.report.removed += inputs.len() as u64;
            self.report.written += 1;
        }
        Ok(wide)
    }

    /// Gives `false` if a trim, a delete or another merge explains `cause`.
    async fn note_if_damaged(&mut self, object: &PersistedObject, cause: Error) -> Result<bool> {
        let (merger, key) = (self.merger, &object.key);
        let listed = merger.reporting.objects_in(&self.state, key.range).await?;
        let latest = merger.buffer.known_state(&key.store).await?;
        if StoreMeta::is_garbage_in(&latest, key) || listed.iter().all(|other| other.key != *key) {
            return Ok(false);
        }
        match merger.fence.blame_takeover(cause).await {
            cause if cause == object::missing(key) => self.note_damage(finding::missing(key)),
            cause if cause.kind() == ErrorKind::Damaged => {
                self.note_damage(finding::damaged(key, &cause))
            }
            cause => return Err(cause),
        }
        Ok(true)
    }

    pub fn note_damage(&mut self, finding: Finding) {
        if !self.report.findings.contains(&finding) {
            self.report.findings.push(finding);
        }
    }
}
