//! The entries in the reporting log. `docs/internals/storage-format.md` describes the same.
//!
//! | Key | Entries |
//! |---|---|
//! | `writer` | A put of the writer's id |
//! | `store/NAME` | A put of the whole catalog, and an append for each commit, trim, merge and dating since |
//! | `downloads/NAME` | A put of the bytes downloaded |

use bucketlog_seglog::Op;
use bucketlog_types::{
    FieldSet, Generation, ObjectKey, Offset, OffsetRange, StoreName, Timestamp, WriterId,
};
use serde::{Deserialize, Serialize};

use crate::{PersistedObject, StoreSummary};

/// An entry's value. The variants with an [`OldObject`] are only read: see [`Update::upgraded`].
#[derive(Serialize, Deserialize)]
pub(super) enum Update {
    Writer(WriterId),
    OldWhole(Whole<OldObject>),
    OldPersisted(Persisted<OldObject>),
    Trimmed {
        store: StoreName,
        generation: Generation,
        before: Offset,
    },
    Downloaded {
        store: StoreName,
        generation: Generation,
        bytes: u64,
    },
    OldMerged(Merged<OldObject>),
    Whole(Whole),
    Persisted(Persisted),
    Merged(Merged),
    Dated {
        store: StoreName,
        generation: Generation,
        /// Each object's start and end, and its earliest push time.
        oldest_pushes: Vec<(Offset, Offset, Option<Timestamp>)>,
    },
}

#[derive(Serialize, Deserialize)]
pub(super) struct Whole<O = Object> {
    pub store: StoreName,
    pub generation: Generation,
    pub deleted: bool,
    pub start: Offset,
    pub objects: Vec<O>,
    pub fields: FieldSet,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Persisted<O = Object> {
    pub store: StoreName,
    pub start: Offset,
    pub object: O,
    pub new_fields: FieldSet,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Merged<O = Object> {
    pub store: StoreName,
    pub generation: Generation,
    pub start: Offset,
    pub object: O,
}

impl bucketlog_types::logged::Versioned for Update {
    const LATEST: u8 = 3;

    fn version(&self) -> u8 {
        match self {
            Self::Whole(_) | Self::Persisted(_) | Self::Merged(_) | Self::Dated { .. } => 3,
            Self::OldMerged(_) => 2,
            _ => 1,
        }
    }
}

impl Update {
    pub fn whole(summary: &StoreSummary, start: Offset, objects: Vec<Object>) -> Self {
        let StoreSummary {
            name,
            generation,
            deleted,
            fields,
            ..
        } = summary.clone();
        Self::Whole(Whole {
            store: name,
            generation,
            deleted,
            start,
            objects,
            fields,
        })
    }

    /// The same update, in the variant that this release writes.
    pub fn upgraded(self) -> Self {
        match self {
            Self::OldWhole(old) => Self::Whole(Whole {
                store: old.store,
                generation: old.generation,
                deleted: old.deleted,
                start: old.start,
                objects: old.objects.into_iter().map(Object::from).collect(),
                fields: old.fields,
            }),
            Self::OldPersisted(old) => Self::Persisted(Persisted {
                store: old.store,
                start: old.start,
                object: old.object.into(),
                new_fields: old.new_fields,
            }),
            Self::OldMerged(old) => Self::Merged(Merged {
                store: old.store,
                generation: old.generation,
                start: old.start,
                object: old.object.into(),
            }),
            current => current,
        }
    }

    /// Whether each object ends after it starts, which every search of the catalog relies on.
    pub fn is_in_order(&self) -> bool {
        match self {
            Self::Whole(Whole { start, objects, .. }) => {
                let ends = objects.iter().map(|object| object.end);
                [*start].into_iter().chain(ends).is_sorted_by(|a, b| a < b)
            }
            Self::Persisted(Persisted { start, object, .. })
            | Self::Merged(Merged { start, object, .. }) => *start < object.end,
            _ => true,
        }
    }

    pub fn op_and_key(&self) -> (Op, String) {
        match self {
            Self::Writer(_) => (Op::Put, "writer".to_owned()),
            Self::Whole(Whole { store, .. }) | Self::OldWhole(Whole { store, .. }) => {
                (Op::Put, format!("store/{store}"))
            }
            Self::Persisted(Persisted { store, .. })
            | Self::OldPersisted(Persisted { store, .. })
            | Self::Merged(Merged { store, .. })
            | Self::OldMerged(Merged { store, .. })
            | Self::Trimmed { store, .. }
            | Self::Dated { store, .. } => (Op::Append, format!("store/{store}")),
            Self::Downloaded { store, .. } => (Op::Put, format!("downloads/{store}")),
        }
    }
}

/// An object without its key. It starts where the one before it ends.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Object {
    generation: Generation,
    pub end: Offset,
    pub stored_bytes: u64,
    pub newest_push: Timestamp,
    pub oldest_push: Option<Timestamp>,
    witnessed_at: Timestamp,
    /// No object up to this one has a later push. It never falls, so a search can bisect by it.
    #[serde(skip)]
    pub newest_so_far: Timestamp,
}

/// An object as versions 1 and 2 stored it.
#[derive(Serialize, Deserialize)]
pub(super) struct OldObject {
    generation: Generation,
    end: Offset,
    stored_bytes: u64,
    newest_push: Timestamp,
}

impl From<OldObject> for Object {
    fn from(old: OldObject) -> Self {
        Self {
            generation: old.generation,
            end: old.end,
            stored_bytes: old.stored_bytes,
            newest_push: old.newest_push,
            oldest_push: None,
            witnessed_at: old.newest_push,
            newest_so_far: old.newest_push,
        }
    }
}

impl From<&PersistedObject> for Object {
    fn from(object: &PersistedObject) -> Self {
        Self {
            generation: object.key.generation,
            end: object.key.range.end,
            stored_bytes: object.stored_bytes,
            newest_push: object.newest_push,
            oldest_push: object.oldest_push,
            witnessed_at: object.witnessed_at,
            newest_so_far: object.newest_push,
        }
    }
}

impl Object {
    pub fn at(&self, store: &StoreName, start: Offset) -> PersistedObject {
        let range = OffsetRange::new(start, self.end);
        PersistedObject {
            key: ObjectKey::new(store.clone(), self.generation, range),
            stored_bytes: self.stored_bytes,
            newest_push: self.newest_push,
            oldest_push: self.oldest_push,
            witnessed_at: self.witnessed_at,
        }
    }
}
