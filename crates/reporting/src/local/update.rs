//! The entries in the reporting log. `docs/storage-format.md` describes the same.
//!
//! | Key | Entries |
//! |---|---|
//! | `writer` | A put of the writer's id |
//! | `store/NAME` | A put of the whole catalog, and an append for each commit, trim and merge since |
//! | `downloads/NAME` | A put of the bytes downloaded |

use bucketlog_seglog::Op;
use bucketlog_types::{
    FieldSet, Generation, ObjectKey, Offset, OffsetRange, StoreName, Timestamp, WriterId,
};
use serde::{Deserialize, Serialize};

use crate::{PersistedObject, StoreSummary};

/// An entry's value.
#[derive(Serialize, Deserialize)]
pub(super) enum Update {
    Writer(WriterId),
    Whole {
        store: StoreName,
        generation: Generation,
        deleted: bool,
        start: Offset,
        objects: Vec<Object>,
        fields: FieldSet,
    },
    Persisted {
        store: StoreName,
        start: Offset,
        object: Object,
        new_fields: FieldSet,
    },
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
    Merged {
        store: StoreName,
        generation: Generation,
        start: Offset,
        object: Object,
    },
}

impl bucketlog_types::logged::Versioned for Update {
    const LATEST: u8 = 2;

    fn version(&self) -> u8 {
        match self {
            Self::Merged { .. } => 2,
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
        Self::Whole {
            store: name,
            generation,
            deleted,
            start,
            objects,
            fields,
        }
    }

    /// Whether each object ends after it starts, which every search of the catalog relies on.
    pub fn is_in_order(&self) -> bool {
        match self {
            Self::Whole { start, objects, .. } => {
                let ends = objects.iter().map(|object| object.end);
                [*start].into_iter().chain(ends).is_sorted_by(|a, b| a < b)
            }
            Self::Persisted { start, object, .. } | Self::Merged { start, object, .. } => {
                *start < object.end
            }
            _ => true,
        }
    }

    pub fn op_and_key(&self) -> (Op, String) {
        match self {
            Self::Writer(_) => (Op::Put, "writer".to_owned()),
            Self::Whole { store, .. } => (Op::Put, format!("store/{store}")),
            Self::Persisted { store, .. }
            | Self::Trimmed { store, .. }
            | Self::Merged { store, .. } => (Op::Append, format!("store/{store}")),
            Self::Downloaded { store, .. } => (Op::Put, format!("downloads/{store}")),
        }
    }
}

/// An object in 32 bytes. It starts where the one before it ends.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Object {
    generation: Generation,
    pub end: Offset,
    pub stored_bytes: u64,
    newest_push: Timestamp,
}

impl From<&PersistedObject> for Object {
    fn from(object: &PersistedObject) -> Self {
        let PersistedObject {
            ref key,
            stored_bytes,
            newest_push,
        } = *object;
        Self {
            generation: key.generation,
            end: key.range.end,
            stored_bytes,
            newest_push,
        }
    }
}

impl Object {
    pub fn at(&self, store: &StoreName, start: Offset) -> PersistedObject {
        let key = ObjectKey::new(
            store.clone(),
            self.generation,
            OffsetRange::new(start, self.end),
        );
        PersistedObject::new(key, self.stored_bytes, self.newest_push)
    }
}
