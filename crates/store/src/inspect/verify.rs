//! Reading everything back, to find damage before the records are needed.

use std::collections::BTreeSet;

use bucketlog_buffer::StoreState;
use bucketlog_reporting::PersistedObject;
use bucketlog_s3::Listed;
use bucketlog_types::{ObjectKey, Offset, OffsetRange, Result, StoreName};
use futures_util::TryStreamExt;

use super::{
    Inspector,
    merges::{OfMerges, check_through_merges},
};
use crate::{
    Fault, Finding, Verification,
    catalog::Catalog,
    finding, index,
    meta::{StoreMeta, claim::has_another_writer},
    object_check::{CheckMemory, verify_each},
    states::States,
    survey,
};

const BUFFER_PAGE_BYTES: u64 = 16 << 20;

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
        self.damage.load().await.ok();
        let memory = CheckMemory::of(&self.memory);
        let each = states.into_iter().map(|state| {
            let listed = listed.remove(&state.name).unwrap_or_default();
            self.verify_and_note(state, listed, &memory, only.is_some())
        });
        let mut verification = verify_each(each).await?;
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

    /// Among several stores, one that cannot be verified is a finding and no error.
    async fn verify_and_note(
        &self,
        state: StoreState,
        listed: Vec<Listed>,
        memory: &CheckMemory,
        is_only: bool,
    ) -> Result<Verification> {
        let mut verification = Verification::default();
        if let Err(cause) = (self.verify_store(&state, listed, memory, &mut verification)).await {
            if is_only {
                (self
                    .damage
                    .note_error(&state.name, state.generation, &cause))
                .await;
                return Err(cause);
            }
            (verification.findings).push(finding::unverified(&state.name, cause)?);
        }
        (self.damage.note_verified(&state, &verification.findings)).await;
        // These cost only speed, so they are no damage that the store's health shows.
        if !state.deleted && state.first_offset < state.emptied {
            let findings = index::verify_for_writer(&self.bucket, &*self.buffer, memory, &state);
            verification.findings.extend(findings.await?);
        }
        Ok(verification)
    }

    async fn verify_store(
        &self,
        state: &StoreState,
        listed: Vec<Listed>,
        memory: &CheckMemory,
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
        let mut faults = check_through_merges(&self.bucket, memory, objects, list_again).await?;
        of_merges.explain(&mut faults);
        self.read_through_buffer(state, memory).await?;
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
        let meta = StoreMeta::without_fields(&latest);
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
    async fn read_through_buffer(&self, state: &StoreState, memory: &CheckMemory) -> Result<()> {
        let mut rest = OffsetRange::new(state.emptied, state.count);
        let _reservation = memory.reserve(BUFFER_PAGE_BYTES).await?;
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
