//! Verifying a store while its objects are merged, or after a merge that did not finish.

use std::collections::{BTreeMap, BTreeSet};

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{ErrorKind, ObjectKey, Result};

use crate::{
    Fault, Finding,
    object_check::{CheckMemory, check_objects},
    read_only::ReadOnlyBucket,
    survey::{self, Covered, cover_of},
};

type Faults = Vec<(ObjectKey, Finding)>;

/// Checks `objects`, and in the place of one that is merged away meanwhile, the one that covers it.
/// `list_again` gives the store's objects as they are by then.
pub(crate) async fn check_through_merges<L>(
    bucket: &ReadOnlyBucket,
    memory: &CheckMemory,
    mut objects: Vec<PersistedObject>,
    list_again: impl Fn() -> L,
) -> Result<Faults>
where
    L: Future<Output = Result<Vec<PersistedObject>>>,
{
    let mut faults = Vec::new();
    while !objects.is_empty() {
        faults.extend(check_objects(bucket, memory, objects).await?);
        if faults.is_empty() {
            break;
        }
        let (latest, mut wide) = (list_again().await?, BTreeMap::new());
        faults.retain(|(key, _)| {
            let cover = cover_of(&latest, key);
            wide.extend(cover.map(|cover| (cover.key.clone(), cover.clone())));
            cover.is_none()
        });
        objects = wide.into_values().collect();
    }
    Ok(faults)
}

/// Says in each fault of a merged object whether `spares` could stand in for it.
pub(crate) fn mention_spares(faults: &mut Faults, spares: &[ObjectKey]) {
    for (wide, finding) in faults {
        if let count @ 1.. = spares.iter().filter(|spare| wide.covers(spare)).count() {
            finding.message += &format!(
                "; the bucket still has {count} of the objects that it was merged from. Keep them: \
                 with this one moved away, `bucketlog recover` goes back to them"
            );
        }
    }
}

/// What merges explain of the objects that a catalog does not list.
#[derive(Default)]
pub(super) struct OfMerges {
    /// Those that one of the catalog's covers.
    pub covered: Covered,
    /// Those that cover some of the catalog's.
    pub wide: Vec<PersistedObject>,
}

impl OfMerges {
    pub async fn among(
        bucket: &ReadOnlyBucket,
        unlisted: impl Iterator<Item = PersistedObject>,
        catalog: &[PersistedObject],
    ) -> Result<Self> {
        let (mut found, mut answers) = (Self::default(), BTreeMap::new());
        let mut covered = Vec::new();
        for object in unlisted {
            let (wide, kind) = match cover_of(catalog, &object.key) {
                Some(wide) => (wide, &mut covered),
                None if PersistedObject::are_covered_by(
                    survey::within(catalog, object.key.range),
                    &object.key,
                ) =>
                {
                    (&object, &mut found.wide)
                }
                None => continue,
            };
            if !answers.contains_key(&wide.key) {
                let is_merged = match survey::is_merged(bucket, wide).await {
                    // One of the catalog's has a finding of its own, which names its spares.
                    Err(cause) if cause.kind() == ErrorKind::Damaged => wide.key != object.key,
                    is_merged => is_merged?,
                };
                answers.insert(wide.key.clone(), is_merged);
            }
            if answers[&wide.key] {
                kind.push(object);
            }
        }
        found.covered = survey::tell_from_strays(bucket, catalog, covered).await?;
        Ok(found)
    }

    pub fn keys(&self) -> BTreeSet<String> {
        let covered = self.covered.copies.iter().chain(&self.covered.spares);
        let all = covered.chain(self.wide.iter().map(|wide| &wide.key));
        all.map(ToString::to_string).collect()
    }

    /// Reporting that was put back from a copy can lack a merge, and then lists objects that are gone.
    pub fn explain(&self, faults: &mut Faults) {
        mention_spares(faults, &self.covered.spares);
        for (key, finding) in faults
            .iter_mut()
            .filter(|(_, finding)| finding.fault == Fault::Missing)
        {
            if let Some(wide) = self.wide.iter().find(|wide| wide.key.covers(key)) {
                finding.message = format!(
                    "object {key} was merged into {}, which the writer's list of objects lacks; `bucketlog merge` mends that",
                    wide.key
                );
            }
        }
    }
}
