//! What the objects cannot say of a store: its generations, its tombstone, its trim point, and
//! how far it is known to be committed.
//!
//! Each `_meta/stores/NAME/EPOCH-GENERATION-POINT` is complete by itself, and the last in key order
//! holds. The epoch comes first, so whatever an old writer puts after a takeover is overruled.

use bucketlog_buffer::{Inherited, StoreState};
use bucketlog_s3::{Bucket, MAX_DELETE_KEYS};
use bucketlog_types::{
    Error, ErrorKind, FieldSet, Generation, ObjectKey, Offset, OffsetRange, Result, StoreName,
    Timestamp,
};
use serde::{Deserialize, Serialize};

use super::meta;

pub(super) const PREFIX: &str = "_meta/stores/";

/// Stands in the key in place of the first offset and the committed count, and sorts after all.
const TOMBSTONE: &str = "deleted";

/// How often a reader looks again when the writer replaces the object that it has just listed.
const ATTEMPTS: usize = 5;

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
    /// The store's fields when it was last trimmed, since trimmed objects take theirs with them.
    pub fields: FieldSet,
}

impl StoreMeta {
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

    pub fn prefix(store: &StoreName) -> String {
        format!("{PREFIX}{store}/")
    }

    fn epoch_prefix(store: &StoreName, epoch: u64) -> String {
        format!("{}{epoch:020}-", Self::prefix(store))
    }

    fn generation_prefix(&self, epoch: u64) -> String {
        format!(
            "{}{:020}-",
            Self::epoch_prefix(&self.store, epoch),
            self.generation
        )
    }

    /// Each part only ever rises, so a later state has a later key.
    pub(super) fn key(&self, epoch: u64) -> String {
        let point = if self.deleted {
            TOMBSTONE.to_owned()
        } else {
            format!("{:020}-{:020}", self.first_offset, self.committed)
        };
        self.generation_prefix(epoch) + &point
    }

    /// The store and the epoch that a key of this kind names.
    pub(super) fn parse_key(key: &str) -> Option<(StoreName, u64)> {
        let (store, name) = key.strip_prefix(PREFIX)?.split_once('/')?;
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

    /// The key of the latest that the writer of `epoch` has put for `store`.
    pub(super) async fn last_key(
        bucket: &dyn Bucket,
        store: &StoreName,
        epoch: u64,
    ) -> Result<Option<String>> {
        let listed = bucket.list_all(&Self::epoch_prefix(store, epoch)).await?;
        Ok(listed
            .into_iter()
            .map(|object| object.key)
            .rfind(|key| Self::parse_key(key).is_some()))
    }

    pub async fn put(&self, bucket: &dyn Bucket, epoch: u64) -> Result<()> {
        meta::put(bucket, &self.key(epoch), self).await.map(drop)
    }

    /// Keeps a generation's points from piling up. Tombstones stay.
    pub async fn remove_earlier_points(&self, bucket: &dyn Bucket, epoch: u64) -> Result<()> {
        let (own, listed) = (
            self.key(epoch),
            bucket.list_all(&self.generation_prefix(epoch)).await?,
        );
        let earlier: Vec<_> = listed
            .into_iter()
            .map(|object| object.key)
            .filter(|key| *key < own)
            .collect();
        for keys in earlier.chunks(MAX_DELETE_KEYS) {
            bucket.delete(keys).await?;
        }
        Ok(())
    }

    pub async fn latest(bucket: &dyn Bucket, store: &StoreName) -> Result<Option<Self>> {
        for _ in 0..ATTEMPTS {
            let listed = bucket.list_all(&Self::prefix(store)).await?;
            let Some(last) = listed
                .iter()
                .rfind(|object| Self::parse_key(&object.key).is_some())
            else {
                return Ok(None);
            };
            if let Some(meta) = Self::get(bucket, &last.key).await? {
                return Ok(Some(meta));
            }
        }
        Err(Error::new(
            ErrorKind::Unavailable,
            format!("store {store} is changing faster than it can be looked at"),
        ))
    }

    pub(super) async fn get(bucket: &dyn Bucket, key: &str) -> Result<Option<Self>> {
        match meta::get::<Self>(bucket, key).await? {
            Some(found)
                if Self::parse_key(key).is_none_or(|(_, epoch)| found.key(epoch) != key) =>
            {
                Err(meta::damaged(key, "it was written under another key"))
            }
            found => Ok(found),
        }
    }
}
