//! Works out a store's catalog from the bucket alone.
//!
//! What counts as persisted is the unbroken run of objects. A gap in it is a lost object if anything
//! shows that the records there were committed: `_meta/`, or an object beyond the gap. Otherwise
//! the objects beyond it are unfinished uploads.

use std::collections::BTreeMap;

use bucketlog_buffer::StoreState;
use bucketlog_reporting::{PersistedObject, StoreSummary};
use bucketlog_s3::{Bucket, Listed};
use bucketlog_types::{
    Error, ErrorKind, FieldSet, Generation, ObjectKey, Offset, OffsetRange, Result, StoreName,
    Timestamp,
};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::StoreMeta;
use crate::{Finding, object::Index};

const REQUESTS_AT_ONCE: usize = 16;

pub(crate) struct Survey {
    pub meta: StoreMeta,
    /// The run from the first offset to `persisted`, with a stand-in for each lost range.
    pub objects: Vec<PersistedObject>,
    pub persisted: Offset,
    /// Unfinished uploads.
    pub set_aside: Vec<ObjectKey>,
    /// Objects that a delete or a trim has yet to remove.
    pub garbage: Vec<ObjectKey>,
    /// Keys in the store's folder that are not objects of ours.
    pub foreign: Vec<String>,
}

/// Surveys every store in the bucket, deleted ones included, by name. Objects of a store that
/// `_meta/` does not know are an error.
pub(crate) async fn of_all(bucket: &dyn Bucket) -> Result<Vec<Survey>> {
    let (surveys, strays) = of_all_with_strays(bucket).await?;
    strays
        .first()
        .map_or(Ok(surveys), |key| Err(unaccounted_for(key)))
}

/// Like [`of_all`], but gives those objects too.
pub(crate) async fn of_all_with_strays(
    bucket: &dyn Bucket,
) -> Result<(Vec<Survey>, Vec<ObjectKey>)> {
    // Objects are listed before `_meta/`, which then accounts for all that are there or have gone.
    let mut folders: BTreeMap<StoreName, Vec<Listed>> = BTreeMap::new();
    for object in bucket.list_all("").await? {
        if let Some(store) = object
            .key
            .split_once('/')
            .and_then(|(folder, _)| folder.parse().ok())
        {
            folders.entry(store).or_default().push(object);
        }
    }
    let metas = bucket
        .list_all(super::store_meta::PREFIX)
        .await?
        .into_iter();
    let latest: BTreeMap<_, _> = metas
        .filter_map(|object| Some((StoreMeta::parse_key(&object.key)?.0, object.key)))
        .collect();
    let stores: Vec<_> = latest
        .into_iter()
        .map(|(store, key)| (folders.remove(&store).unwrap_or_default(), store, key))
        .collect();
    let strays = folders
        .into_values()
        .flatten()
        .filter_map(|object| object.key.parse().ok())
        .collect();

    let surveys = stream::iter(stores).map(|(listed, store, key)| async move {
        if let Some(meta) = StoreMeta::get(bucket, &key).await? {
            let survey = Survey::take(bucket, meta, listed, None).await?;
            if survey.lost().next().is_none() {
                return Ok(Some(survey));
            }
        }
        of_one(bucket, &store).await
    });
    let surveys: Vec<_> = surveys.buffered(REQUESTS_AT_ONCE).try_collect().await?;
    Ok((surveys.into_iter().flatten().collect(), strays))
}

/// Surveys one store, while its writer may be at work.
pub(crate) async fn of_one(bucket: &dyn Bucket, store: &StoreName) -> Result<Option<Survey>> {
    // A listing can miss an object that is put while it runs, and see a later one. But what was known
    // to be committed before a listing began is in it, so only a gap that shows twice is a loss.
    let mut committed_before = (None, Offset::ZERO);
    loop {
        let listed = bucket.list_all(&ObjectKey::store_prefix(store)).await?;
        let Some(meta) = StoreMeta::latest(bucket, store).await? else {
            return check_no_objects(&listed).map(|()| None);
        };
        let survey = Survey::take(bucket, meta, listed, None).await?;
        let is_sure = |lost: &ObjectKey| {
            committed_before.0 == Some(survey.meta.generation)
                && lost.range.end <= committed_before.1
        };
        if survey.lost().all(is_sure) {
            return Ok(Some(survey));
        }
        committed_before = (Some(survey.meta.generation), survey.persisted);
    }
}

/// Surveys a store whose buffer says that exactly the records below `committed` have left it.
pub(crate) async fn of_committed(
    bucket: &dyn Bucket,
    meta: StoreMeta,
    committed: Offset,
) -> Result<Survey> {
    let listed = bucket
        .list_all(&ObjectKey::store_prefix(&meta.store))
        .await?;
    Survey::take(bucket, meta, listed, Some(committed)).await
}

fn check_no_objects(listed: &[Listed]) -> Result<()> {
    listed
        .iter()
        .find_map(|object| object.key.parse().ok())
        .map_or(Ok(()), |key| Err(unaccounted_for(&key)))
}

fn unaccounted_for(key: &ObjectKey) -> Error {
    let message = format!(
        "nothing under {} accounts for object {key}; copy the _meta folder with the objects, or move this one away",
        StoreMeta::prefix(&key.store)
    );
    Error::new(ErrorKind::Damaged, message)
}

impl Survey {
    async fn take(
        bucket: &dyn Bucket,
        meta: StoreMeta,
        listed: Vec<Listed>,
        committed: Option<Offset>,
    ) -> Result<Self> {
        let mut survey = Self {
            persisted: meta.first_offset,
            meta: meta.clone(),
            objects: Vec::new(),
            set_aside: Vec::new(),
            garbage: Vec::new(),
            foreign: Vec::new(),
        };
        // The listing is in key order, so each generation's objects are in the order of their offsets.
        let mut generations: BTreeMap<Generation, Vec<PersistedObject>> = BTreeMap::new();
        for object in listed {
            match object.key.parse::<ObjectKey>() {
                Err(_) => survey.foreign.push(object.key),
                Ok(key) if meta.is_garbage(&key) => survey.garbage.push(key),
                Ok(key) => generations
                    .entry(key.generation)
                    .or_default()
                    .push(PersistedObject::new(key, object.size, Timestamp::default())),
            }
        }
        for (generation, held) in meta.lineage() {
            let cut_off = if generation == meta.generation {
                committed
            } else {
                Some(held.end)
            };
            survey
                .follow_run(
                    bucket,
                    generation,
                    generations.remove(&generation).unwrap_or_default(),
                    cut_off,
                )
                .await?;
        }
        // A writer that has been replaced leaves its successor's objects alone.
        match generations
            .into_values()
            .flatten()
            .next()
            .filter(|_| committed.is_none())
        {
            Some(object) => Err(unaccounted_for(&object.key)),
            None => Ok(survey),
        }
    }

    /// Extends the run through one generation's objects, up to `cut_off` if that is known.
    async fn follow_run(
        &mut self,
        bucket: &dyn Bucket,
        generation: Generation,
        objects: Vec<PersistedObject>,
        cut_off: Option<Offset>,
    ) -> Result<()> {
        let mut committed = cut_off;
        for (at, object) in objects.iter().enumerate() {
            let range = object.key.range;
            if range.start > self.persisted && committed.is_none() {
                let vouched = highest_committed(bucket, objects[at..].to_vec()).await?;
                committed = Some(vouched.max(self.meta.committed));
            }
            self.note_lost_up_to(generation, range.start.min(committed.unwrap_or_default()));
            if range.start > self.persisted || cut_off.is_some_and(|cut_off| range.end > cut_off) {
                self.set_aside.push(object.key.clone());
            } else if let Some(before) =
                self.objects.last().filter(|_| range.start < self.persisted)
            {
                let message = format!(
                    "objects {} and {} overlap; move away the one that does not belong",
                    before.key, object.key
                );
                return Err(Error::new(ErrorKind::Damaged, message));
            } else {
                self.persisted = range.end;
                self.objects.push(object.clone());
            }
        }
        self.note_lost_up_to(generation, cut_off.unwrap_or(self.meta.committed));
        Ok(())
    }

    fn note_lost_up_to(&mut self, generation: Generation, end: Offset) {
        if end > self.persisted {
            let range = OffsetRange::new(std::mem::replace(&mut self.persisted, end), end);
            self.objects.push(PersistedObject::lost(ObjectKey::new(
                self.meta.store.clone(),
                generation,
                range,
            )));
        }
    }

    pub fn lost(&self) -> impl Iterator<Item = &ObjectKey> {
        self.objects
            .iter()
            .filter(|object| object.is_lost())
            .map(|object| &object.key)
    }

    /// The store as it would be with an empty buffer.
    pub fn state(&self) -> StoreState {
        let mut state = StoreState::new(self.meta.store.clone(), self.meta.created_at);
        state.generation = self.meta.generation;
        state.deleted = self.meta.deleted;
        state.inherited = self.meta.inherited.clone();
        state.first_offset = self.meta.first_offset;
        (state.emptied, state.count) = (self.persisted, self.persisted);
        state.pushed_at = self
            .objects
            .iter()
            .map(|object| object.newest_push)
            .fold(state.created_at, Timestamp::max);
        state
    }

    pub fn summary(&self, fields: FieldSet) -> StoreSummary {
        let mut summary = StoreSummary::new(self.meta.store.clone(), self.meta.generation);
        summary.persisted = self.persisted;
        summary.objects = self.objects.len() as u64;
        summary.stored_bytes = self.objects.iter().map(|object| object.stored_bytes).sum();
        summary.fields = fields;
        summary
    }

    /// Reads each object's index, for the store's fields and the objects' push times. An object that
    /// cannot tell is reported. It is dated like the next that can, or else `unknown`, so that a trim
    /// by age never takes it too soon.
    pub async fn read_indexes(
        &mut self,
        bucket: &dyn Bucket,
        unknown: Timestamp,
    ) -> Result<(StoreSummary, Vec<Finding>)> {
        let read = |object: PersistedObject| async move {
            let index = Index::fetch(bucket, &object.key, object.stored_bytes).await?;
            Ok::<_, Error>((
                index.trailer.newest_push,
                index.fetch_details(bucket).await?.fields,
            ))
        };
        let mut indexes = stream::iter(self.objects.clone())
            .map(read)
            .buffered(REQUESTS_AT_ONCE)
            .enumerate();
        let (mut fields, mut findings) = (self.meta.fields.clone(), Vec::new());
        let mut undated = 0;
        while let Some((at, outcome)) = indexes.next().await {
            let key = &self.objects[at].key;
            match outcome {
                Ok((newest_push, own_fields)) => {
                    self.objects[undated..=at]
                        .iter_mut()
                        .for_each(|object| object.newest_push = newest_push);
                    undated = at + 1;
                    fields.merge(&own_fields);
                }
                Err(cause) if cause == crate::object::missing(key) => {
                    findings.push(Finding::missing(key))
                }
                Err(cause) if cause.kind() == ErrorKind::Damaged => {
                    findings.push(Finding::damaged(key, &cause))
                }
                Err(cause) => return Err(cause),
            }
        }
        self.objects[undated..]
            .iter_mut()
            .for_each(|object| object.newest_push = unknown);
        Ok((self.summary(fields), findings))
    }
}

/// The most records that any of `objects` knows to have been committed.
async fn highest_committed(bucket: &dyn Bucket, objects: Vec<PersistedObject>) -> Result<Offset> {
    let committed = stream::iter(objects).map(|object| async move {
        match Index::fetch(bucket, &object.key, object.stored_bytes).await {
            Ok(index) => Ok(index.trailer.committed),
            // It cannot show that the gap before it is harmless, so a person gets to look.
            Err(cause) if cause.kind() == ErrorKind::Damaged => Ok(object.key.range.start),
            Err(cause) => Err(cause),
        }
    });
    committed
        .buffer_unordered(REQUESTS_AT_ONCE)
        .try_fold(
            Offset::ZERO,
            |highest, one| async move { Ok(highest.max(one)) },
        )
        .await
}
