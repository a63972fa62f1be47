//! What the objects cannot say of a store: its generations, its tombstone, its trim point, and
//! how far it is known to be committed.
//!
//! Each `_meta/stores/NAME/EPOCH-GENERATION-POINT` is complete by itself, and the last in key order
//! holds. The epoch comes first, so whatever an old writer puts after a takeover is overruled.

use std::collections::BTreeMap;

use bucketlog_buffer::{Inherited, StoreState};
use bucketlog_types::{
    Error, ErrorKind, FieldSet, Generation, ObjectKey, Offset, OffsetRange, Result, StoreName,
    Timestamp,
};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::envelope;
use crate::read_only::ReadOnlyBucket;

/// Stands in the key in place of the first offset and the committed count, and sorts after all.
const TOMBSTONE: &str = "deleted";

/// How often a reader looks again when the writer replaces the object that it has just listed.
pub(super) const ATTEMPTS: usize = 5;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct StoreMeta {
    pub store: StoreName,
    pub generation: Generation,
    pub deleted: bool,
    pub inherited: Vec<Inherited>,
    pub first_offset: Offset,
    /// At least the records below this were committed.
    pub committed: Offset,
    pub created_at: Timestamp,
    /// The store's fields, those of trimmed objects included, as far as [`Self::fields_known_below`].
    pub fields: FieldSet,
    /// Its count, if it is closed and wholly persisted. That is [stored apart](super::closed).
    #[serde(skip)]
    pub closed_at: Option<Offset>,
    /// The epoch in its key, if it was read from the bucket.
    #[serde(skip)]
    pub epoch: Option<u64>,
}

impl envelope::Content for StoreMeta {}

impl StoreMeta {
    pub const PREFIX: &str = "_meta/stores/";

    /// For callers that need no field names.
    pub fn without_fields(state: &StoreState) -> Self {
        Self::of(state, FieldSet::new())
    }

    pub fn of(state: &StoreState, fields: FieldSet) -> Self {
        let StoreState {
            name,
            generation,
            deleted,
            inherited,
            first_offset,
            emptied: committed,
            created_at,
            ..
        } = state.clone();
        Self {
            store: name,
            generation,
            deleted,
            inherited,
            first_offset,
            committed,
            created_at,
            fields,
            closed_at: state.is_complete().then_some(committed),
            epoch: None,
        }
    }

    /// The generations that hold the store's records, each with its offsets. The last has no end.
    pub fn lineage(&self) -> impl Iterator<Item = (Generation, OffsetRange)> {
        let own = (!self.deleted).then_some((self.generation, Offset::MAX));
        let ends = self
            .inherited
            .iter()
            .map(|earlier| (earlier.generation, earlier.cut_off))
            .chain(own);
        ends.scan(Offset::ZERO, |start, (generation, end)| {
            Some((
                generation,
                OffsetRange::new(std::mem::replace(start, end), end),
            ))
        })
    }

    /// This generation and all before it were deleted.
    pub fn last_deleted_generation(&self) -> Option<Generation> {
        match self.lineage().next() {
            Some((oldest, _)) => {
                (oldest > Generation::FIRST).then(|| Generation::new(oldest.get() - 1))
            }
            None => Some(self.generation),
        }
    }

    /// Whether the object is deleted or wholly trimmed. One that a recovery set aside is neither.
    pub fn is_garbage(&self, key: &ObjectKey) -> bool {
        let is_trimmed = |(generation, held): (Generation, OffsetRange)| {
            generation == key.generation && key.range.end <= held.end.min(self.first_offset)
        };
        Some(key.generation) <= self.last_deleted_generation() || self.lineage().any(is_trimmed)
    }

    /// Like [`is_garbage`](Self::is_garbage), whether or not `state` is published yet.
    pub fn is_garbage_in(state: &StoreState, key: &ObjectKey) -> bool {
        Self::without_fields(state).is_garbage(key)
    }

    /// The records below this have no field that `fields` lacks.
    ///
    /// A writer stores all the fields of the committed records, or none. A recovery only copies
    /// them from the generation before, and its `committed` is the cut-off.
    pub fn fields_known_below(&self) -> Offset {
        let cut_off = self.inherited.last().map(|earlier| earlier.cut_off);
        if self.fields.is_empty() || cut_off == Some(self.committed) {
            Offset::ZERO
        } else {
            self.committed
        }
    }

    pub fn prefix(store: &StoreName) -> String {
        format!("{}{store}/", Self::PREFIX)
    }

    fn epoch_prefix(store: &StoreName, epoch: u64) -> String {
        format!("{}{epoch:020}-", Self::prefix(store))
    }

    pub fn generation_prefix(&self, epoch: u64) -> String {
        format!(
            "{}{:020}-",
            Self::epoch_prefix(&self.store, epoch),
            self.generation
        )
    }

    /// Each part only ever rises, so a later state has a later key.
    pub fn key(&self, epoch: u64) -> String {
        let point = if self.deleted {
            TOMBSTONE.to_owned()
        } else {
            format!("{:020}-{:020}", self.first_offset, self.committed)
        };
        self.generation_prefix(epoch) + &point
    }

    /// Whether `key` comes before this state's, and is of a deleted generation but not its tombstone.
    pub fn has_deleted_point(&self, key: &str, epoch: u64) -> bool {
        let of_point = || {
            Self::parse_key(key).filter(|_| !Self::is_tombstone(key))?;
            Some(Generation::new(key.rsplit('-').nth(2)?.parse().ok()?))
        };
        let generation = Self::closed_by(key).or_else(of_point);
        *key < *self.key(epoch)
            && generation.is_some_and(|own| Some(own) <= self.last_deleted_generation())
    }

    /// The store and the epoch that a key of this kind names.
    pub fn parse_key(key: &str) -> Option<(StoreName, u64)> {
        let (store, name) = key.strip_prefix(Self::PREFIX)?.split_once('/')?;
        let is_number =
            |part: &&str| part.len() == 20 && part.bytes().all(|byte| byte.is_ascii_digit());
        let parts: Vec<_> = name.split('-').collect();
        let numbers = match &parts[..] {
            [_, _, TOMBSTONE] => &parts[..2],
            [_, _, _, _] => &parts[..],
            _ => return None,
        };
        numbers
            .iter()
            .all(is_number)
            .then_some((store.parse().ok()?, parts[0].parse().ok()?))
    }

    /// The keys of the points and closes that the writer of `epoch` has put for `store`.
    pub async fn keys_of_epoch(
        bucket: &ReadOnlyBucket,
        store: &StoreName,
        epoch: u64,
    ) -> Result<Vec<String>> {
        Self::keys_under(bucket, &Self::epoch_prefix(store, epoch)).await
    }

    /// The key of the one that holds for `store`.
    pub async fn latest_key(bucket: &ReadOnlyBucket, store: &StoreName) -> Result<Option<String>> {
        let keys = Self::keys_under(bucket, &Self::prefix(store)).await?;
        Ok(keys.into_iter().rfind(|key| Self::parse_key(key).is_some()))
    }

    /// The keys of points and closes, in order.
    pub async fn keys_under(bucket: &ReadOnlyBucket, prefix: &str) -> Result<Vec<String>> {
        let keys = bucket.list_keys(prefix).await?.into_iter();
        Ok(keys.filter(|key| Self::is_point_or_close(key)).collect())
    }

    pub fn is_point_or_close(key: &str) -> bool {
        Self::parse_key(key).is_some() || Self::closed_by(key).is_some()
    }

    /// The key that holds for each store among `keys`, which are in order.
    pub fn latest_keys(keys: &[String]) -> BTreeMap<StoreName, String> {
        let of_store = |key: &String| Some((Self::parse_key(key)?.0, key.clone()));
        keys.iter().filter_map(of_store).collect()
    }

    pub fn is_tombstone(key: &str) -> bool {
        key.ends_with(TOMBSTONE)
    }

    pub fn encode(&self, epoch: u64) -> Result<Bytes> {
        envelope::encode(&self.key(epoch), self)
    }

    pub async fn latest(bucket: &ReadOnlyBucket, store: &StoreName) -> Result<Option<Self>> {
        Ok(Self::latest_with_keys(bucket, store)
            .await?
            .map(|(meta, _)| meta))
    }

    /// Like [`latest`](Self::latest), with all the keys in the store's folder of `_meta/`.
    pub async fn latest_with_keys(
        bucket: &ReadOnlyBucket,
        store: &StoreName,
    ) -> Result<Option<(Self, Vec<String>)>> {
        for _ in 0..ATTEMPTS {
            let keys = bucket.list_keys(&Self::prefix(store)).await?;
            let Some(key) = keys.iter().rfind(|key| Self::parse_key(key).is_some()) else {
                return Ok(None);
            };
            if let Some(meta) = Self::get_listed(bucket, key, &keys).await? {
                return Ok(Some((meta, keys)));
            }
        }
        Err(changing_too_fast(store))
    }

    pub async fn get(bucket: &ReadOnlyBucket, key: &str) -> Result<Option<Self>> {
        let epoch = Self::parse_key(key).map(|(_, epoch)| epoch);
        match envelope::get::<Self>(bucket, key).await? {
            Some(found) if epoch.is_none_or(|epoch| found.key(epoch) != key) => {
                Err(envelope::damaged(key, "it was written under another key"))
            }
            found => Ok(found.map(|found| Self { epoch, ..found })),
        }
    }
}

pub(super) fn changing_too_fast(store: &StoreName) -> Error {
    let message = format!("store {store} is changing faster than it can be looked at");
    Error::new(ErrorKind::Unavailable, message)
}
