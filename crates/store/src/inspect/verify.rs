//! Reading everything back, to find damage before the records are needed.

use std::{collections::BTreeSet, time::Duration};

use bucketlog_buffer::StoreState;
use bucketlog_reporting::PersistedObject;
use bucketlog_s3::Listed;
use bucketlog_types::{
    ErrorKind, FieldSet, ObjectKey, Offset, OffsetRange, Result, StoreName, blocking::compute,
    limits::MAX_RECORD_BYTES,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    Inspector,
    merges::{OfMerges, check_through_merges},
};
use crate::{
    Fault, Finding, ReadMemory, Reservation, Verification,
    catalog::Catalog,
    finding,
    meta::{StoreMeta, claim::has_another_writer},
    object,
    read_only::ReadOnlyBucket,
    states::States,
    survey,
};

const OBJECTS_AT_ONCE: usize = 4;
const BUFFER_PAGE_BYTES: u64 = 16 << 20;

/// Reserves `bytes`, and room for one more block. Nobody is waiting for a first record, so a
/// verification waits for as long as it takes.
async fn reserve(memory: &ReadMemory, bytes: u64) -> Result<Reservation> {
    let account = memory.account(Duration::MAX);
    account.reserve(bytes + MAX_RECORD_BYTES as u64).await
}

/// Downloads each object and checks every byte of it.
pub(super) async fn check_objects(
    bucket: &ReadOnlyBucket,
    memory: &ReadMemory,
    objects: Vec<PersistedObject>,
) -> Result<Vec<(ObjectKey, Finding)>> {
    let check = |object: PersistedObject| async move {
        let key = object.key;
        let reservation = reserve(memory, object.stored_bytes).await?;
        let Some(bytes) = bucket.get(&key.to_string(), None).await? else {
            return Ok(vec![(key.clone(), finding::missing(&key))]);
        };
        let (size, owned_key) = (bytes.len() as u64, key.clone());
        let checked = compute(size, move || {
            let _reservation = reservation;
            object::check_whole(&owned_key, bytes).map(drop)
        });
        let cause = match checked.await {
            Ok(()) if size == object.stored_bytes => return Ok(Vec::new()),
            Ok(()) => object::damaged(
                &key,
                "it is whole, but not the one in the catalog; remove the reporting to have that rebuilt",
            ),
            Err(cause) if cause.kind() == ErrorKind::Unavailable => return Err(cause),
            Err(cause) => cause,
        };
        Ok(vec![(key.clone(), finding::damaged(&key, &cause))])
    };
    stream::iter(objects)
        .map(check)
        .buffered(OBJECTS_AT_ONCE)
        .try_concat()
        .await
}

impl Inspector {
    pub async fn verify(&self, only: Option<&StoreName>) -> Result<Verification> {
        // Listed first: whatever is in the listing is sealed, committed or garbage in any later state.
        let prefix = only.map(ObjectKey::store_prefix).unwrap_or_default();
        let mut listed = survey::list_by_store(&self.bucket, &prefix).await?;
        let states = match only {
            Some(store) => vec![self.buffer.live_state(store).await?],
            None => self.buffer.states_after(None).try_collect().await?,
        };
        // In a bucket that is not mounted, or not ours, every object would look missing.
        if !states.is_empty() && self.fence.is_foreign().await? {
            return Err(has_another_writer(&self.bucket));
        }
        let mut verification = Verification::default();
        for state in states {
            let listed = listed.remove(&state.name).unwrap_or_default();
            match self.verify_store(&state, listed, &mut verification).await {
                Err(cause) if only.is_none() => verification
                    .findings
                    .push(finding::unverified(&state.name, cause)?),
                outcome => outcome?,
            }
        }
        let of_no_store = listed
            .into_values()
            .flatten()
            .map(|object| object.key)
            .filter(|key| key.parse::<ObjectKey>().is_ok());
        verification
            .findings
            .extend(of_no_store.map(finding::unlisted));
        Ok(verification)
    }

    async fn verify_store(
        &self,
        state: &StoreState,
        listed: Vec<Listed>,
        verification: &mut Verification,
    ) -> Result<()> {
        let sealed = self
            .buffer
            .get_prepared(Some(&state.name), usize::MAX)
            .await?;
        let objects = self.all_objects(state).await?;
        let keys = sealed
            .iter()
            .map(|batch| &batch.key)
            .chain(objects.iter().map(|object| &object.key));
        let mut known: BTreeSet<_> = keys.map(ToString::to_string).collect();
        let unlisted = survey::objects_among(&listed)
            .filter(|object| !known.contains(&object.key.to_string()));
        let of_merges = OfMerges::among(&self.bucket, unlisted, &objects).await?;
        known.extend(of_merges.keys());
        let under = |wide: &PersistedObject| survey::within(&objects, wide.key.range).len();
        verification.covered += (of_merges.covered.copies.len()
            + of_merges.wide.iter().map(under).sum::<usize>())
            as u64;
        if !state.deleted {
            verification.stores += 1;
            verification.objects += objects.len() as u64;
            verification.records += state.count - state.first_offset;
        }
        // A wide object that the catalog lacks still wins for whoever has only the bucket.
        let objects = [objects, of_merges.wide.clone()].concat();
        let kept = OffsetRange::new(state.first_offset, Offset::MAX);
        let list_again = || self.reporting.objects_in(state, kept);
        let mut faults =
            check_through_merges(&self.bucket, &self.memory, objects, list_again).await?;
        of_merges.explain(&mut faults);
        self.read_through_buffer(state).await?;
        if !self.meta_is_there(state).await? {
            let key = StoreMeta::prefix(&state.name);
            let message = format!(
                "the latest object under {key} is missing, so the bucket alone cannot give this store back as it is"
            );
            verification
                .findings
                .push(Finding::new(Fault::Missing, key, message));
        }
        (verification.findings).extend(self.verify_cursors(&state.name).await?);

        // A delete or a trim may have come since, and explains what it has removed or is about to.
        let latest = self
            .buffer
            .get_state(&state.name)
            .await?
            .unwrap_or_else(|| state.clone());
        let meta = StoreMeta::of(&latest, FieldSet::new());
        verification.findings.extend(
            faults
                .into_iter()
                .filter(|(key, _)| !meta.is_garbage(key))
                .map(|(_, finding)| finding),
        );
        let listed = listed.into_iter().map(|object| object.key);
        for key in listed.filter(|key| !known.contains(key)) {
            let is_going =
                latest.cleanup.is_some() && key.parse().is_ok_and(|key| meta.is_garbage(&key));
            if !is_going && self.bucket.get(&key, Some(0..1)).await?.is_some() {
                verification.findings.push(finding::unlisted(key));
            }
        }
        Ok(())
    }

    /// Whether `_meta/` tells all that it should by now.
    async fn meta_is_there(&self, state: &StoreState) -> Result<bool> {
        let due = match state.cleanup {
            None if state.deleted || state.emptied > Offset::ZERO => {
                (state.generation, state.deleted, state.first_offset)
            }
            Some(_) if state.emptied > Offset::ZERO => (state.generation, false, Offset::ZERO),
            _ => return Ok(true),
        };
        let latest = StoreMeta::latest(&self.bucket, &state.name).await?;
        let is_close_due = state.closed && state.cleanup.is_none();
        Ok(latest.is_some_and(|meta| {
            let lacks_close =
                meta.generation == state.generation && !meta.deleted && meta.closed_at.is_none();
            (meta.generation, meta.deleted, meta.first_offset) >= due
                && !(is_close_due && lacks_close)
        }))
    }

    /// The buffer checks whatever it reads.
    async fn read_through_buffer(&self, state: &StoreState) -> Result<()> {
        let mut rest = OffsetRange::new(state.emptied, state.count);
        let _reservation = reserve(&self.memory, BUFFER_PAGE_BYTES).await?;
        while let Some(last) = self
            .buffer
            .read(&state.name, state.generation, rest, BUFFER_PAGE_BYTES)
            .await?
            .last()
        {
            rest.start = last.range().end;
        }
        Ok(())
    }
}
