//! Finishing the merges that a crash, an outage or a race has left unfinished.

use std::collections::BTreeSet;

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{ErrorKind, ObjectKey, Offset, OffsetRange, Result};

use super::{
    gather::{Stop, gather},
    pass::Pass,
};
use crate::{
    catalog::Catalog,
    fence::Found,
    finding,
    meta::{StoreMeta, intent},
    survey,
};

impl Pass<'_> {
    /// Gives the ends of the intents that stay, since their wide objects may yet land.
    pub(super) async fn finish_leftovers(&mut self) -> Result<BTreeSet<Offset>> {
        let (merger, store) = (self.merger, self.state.name.clone());
        let mut intents = intent::list(&merger.bucket, &store).await?;
        // The cleaner removes those, once their wide objects can no longer land.
        intents.retain(|wide| !StoreMeta::is_garbage_in(&self.state, wide));
        if intents.is_empty() && !self.is_asked_for {
            return Ok(BTreeSet::new());
        }
        // Only a listing shows what has come late, and that is too dear for each round of the timer.
        let mut found = intents.clone();
        if self.is_asked_for {
            let listed = merger
                .bucket
                .list_all(&ObjectKey::store_prefix(&store))
                .await?;
            let keys = survey::objects_among(&listed).map(|object| object.key);
            let (garbage, live): (Vec<_>, Vec<_>) =
                keys.partition(|key| StoreMeta::is_garbage_in(&self.state, key));
            found.extend(live);
            // A trim has removed the wide object that covered these.
            if !garbage.is_empty() {
                let published = merger.fence.publish(&self.state).await?;
                published.remove_garbage(&garbage).await?;
            }
        }
        for wide in unsettled(&self.catalog().await?, &intents, &found) {
            self.adopt_if_there(&wide).await?;
        }

        let (catalog, mut pending) = (self.catalog().await?, Vec::new());
        for wide in intents {
            let overlapped = survey::within(&catalog, wide.range);
            if let Some(crossed) = overlapped
                .iter()
                .find(|object| intent::cross(&object.key, &wide))
            {
                merger.fence.withdraw_merge(&wide, crossed).await?;
            } else if PersistedObject::are_covered_by(overlapped, &wide) {
                pending.push(wide);
            }
        }
        let mut barriers = BTreeSet::new();
        for hull in hulls(pending.clone()) {
            if !self
                .merge_exactly(survey::within(&catalog, hull.range), &hull)
                .await?
            {
                let within = pending
                    .iter()
                    .filter(|wide| wide.range.overlaps(hull.range));
                barriers.extend(within.flat_map(|wide| [wide.range.start, wide.range.end]));
            }
        }
        Ok(barriers)
    }

    async fn catalog(&self) -> Result<Vec<PersistedObject>> {
        let kept = OffsetRange::new(self.state.first_offset, Offset::MAX);
        self.merger.reporting.objects_in(&self.state, kept).await
    }

    async fn adopt_if_there(&mut self, wide: &ObjectKey) -> Result<()> {
        match self.merger.fence.read_back(wide).await {
            Ok(Found::Merged(wide)) => self.merger.adopt(&self.state, &wide, &[]).await.map(drop),
            Ok(Found::Upload | Found::Nothing) => Ok(()),
            Err(cause) if cause.kind() == ErrorKind::Damaged => {
                self.note_damage(finding::damaged(wide, &cause));
                Ok(())
            }
            Err(cause) => Err(cause),
        }
    }

    /// Gives `false` if not all of `wide`'s records are there to be merged.
    async fn merge_exactly(
        &mut self,
        inputs: &[PersistedObject],
        wide: &ObjectKey,
    ) -> Result<bool> {
        let is_whole = inputs
            .first()
            .is_some_and(|first| first.key.range.start == wide.range.start);
        if !is_whole {
            return Ok(false);
        }
        let _turn = self.merger.merges.acquire().await;
        // Whoever announced it has already weighed these objects.
        let gathered = gather(&self.merger.bucket, inputs, u64::MAX).await?;
        if let Some(Stop::Damaged(_)) = gathered.stop {
            return Ok(false);
        }
        Ok(self.replace(inputs, gathered.contents).await?.is_some())
    }
}

/// The wide objects that may be in the bucket together with objects that they cover, or with their intents.
fn unsettled(
    catalog: &[PersistedObject],
    intents: &[ObjectKey],
    found: &[ObjectKey],
) -> BTreeSet<ObjectKey> {
    let wide_of = |key: &ObjectKey| match survey::within(catalog, key.range) {
        [own] if own.key == *key => intents.contains(key).then(|| key.clone()),
        [wide] if wide.key.covers(key) => Some(wide.key.clone()),
        narrow => PersistedObject::are_covered_by(narrow, key).then(|| key.clone()),
    };
    found.iter().filter_map(wide_of).collect()
}

/// Intents that cross block one another, and only a merge of all their objects crosses none of them.
fn hulls(mut intents: Vec<ObjectKey>) -> Vec<ObjectKey> {
    intents.sort();
    intents.dedup_by(|later, hull| {
        let is_joined = later.range.overlaps(hull.range);
        if is_joined {
            hull.range.end = hull.range.end.max(later.range.end);
        }
        is_joined
    });
    intents
}
