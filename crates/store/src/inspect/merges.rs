//! Verifying a store while its objects are merged, or after a merge that did not finish.

use std::collections::{BTreeMap, BTreeSet};

use bucketlog_reporting::PersistedObject;
use bucketlog_types::{ErrorKind, ObjectKey, Result};

use super::verify::check_objects;
use crate::{Fault, Finding, ReadMemory, read_only::ReadOnlyBucket, survey};

type Faults = Vec<(ObjectKey, Finding)>;

/// Checks `objects`, and in the place of one that is merged away meanwhile, the one that covers it.
/// `list_again` gives the store's objects as they are by then.
pub(crate) async fn check_through_merges<L>(
    bucket: &ReadOnlyBucket,
    memory: &ReadMemory,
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

fn cover_of<'a>(catalog: &'a [PersistedObject], key: &ObjectKey) -> Option<&'a PersistedObject> {
    let at = catalog.partition_point(|object| object.key.range.end <= key.range.start);
    catalog.get(at).filter(|wide| wide.key.covers(key))
}

/// What merges explain of the objects that a catalog does not list.
#[derive(Default)]
pub(super) struct OfMerges {
    /// Those that one of the catalog's covers.
    pub covered: Vec<PersistedObject>,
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
        for object in unlisted {
            let (wide, kind) = match cover_of(catalog, &object.key) {
                Some(wide) => (wide, &mut found.covered),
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
                    // Those that a damaged object covers may be the only good copy, and are reported.
                    Err(cause) if cause.kind() == ErrorKind::Damaged => false,
                    is_merged => is_merged?,
                };
                answers.insert(wide.key.clone(), is_merged);
            }
            if answers[&wide.key] {
                kind.push(object);
            }
        }
        found.covered = survey::tell_from_strays(bucket, found.covered).await?.ours;
        Ok(found)
    }

    pub fn keys(&self) -> BTreeSet<String> {
        let all = self.covered.iter().chain(&self.wide);
        all.map(|object| object.key.to_string()).collect()
    }

    /// Reporting that was put back from a copy can lack a merge, and then lists objects that are gone.
    pub fn explain(&self, faults: &mut Faults) {
        for (key, finding) in faults
            .iter_mut()
            .filter(|(_, finding)| finding.fault == Fault::Missing)
        {
            if let Some(wide) = self.wide.iter().find(|wide| wide.key.covers(key)) {
                finding.message = format!(
                    "object {key} was merged into {}, which the reporting does not list; `bucketlog merge` mends that",
                    wide.key
                );
            }
        }
    }
}
