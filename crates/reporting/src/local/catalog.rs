//! The state that the reporting log replays into, and the entries that change it.
//!
//! | Key | Entries |
//! |---|---|
//! | `writer` | A put of the writer's id |
//! | `store/NAME` | A put of the whole catalog, and an append for each commit and trim since |
//! | `downloads/NAME` | A put of the bytes downloaded |

use std::collections::{BTreeMap, VecDeque};

use bucketlog_seglog::{Entry, Op, State};
use bucketlog_types::{
    FieldSet, Generation, ObjectKey, Offset, OffsetRange, Result, StoreName, Timestamp, WriterId,
    logged,
};
use serde::{Deserialize, Serialize};

use crate::{PersistedObject, Progress, StoreSummary};

const LOG_NAME: &str = "reporting";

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
            Self::Persisted { start, object, .. } => *start < object.end,
            _ => true,
        }
    }

    pub fn op_and_key(&self) -> (Op, String) {
        match self {
            Self::Writer(_) => (Op::Put, "writer".to_owned()),
            Self::Whole { store, .. } => (Op::Put, format!("store/{store}")),
            Self::Persisted { store, .. } | Self::Trimmed { store, .. } => {
                (Op::Append, format!("store/{store}"))
            }
            Self::Downloaded { store, .. } => (Op::Put, format!("downloads/{store}")),
        }
    }
}

/// An object in 32 bytes. It starts where the one before it ends.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Object {
    generation: Generation,
    end: Offset,
    stored_bytes: u64,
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

pub(super) struct Store {
    pub summary: StoreSummary,
    start: Offset,
    objects: VecDeque<Object>,
    /// The entries under its key, and so about what a put of the whole catalog would supersede.
    entries: u64,
}

impl Store {
    fn new(summary: StoreSummary, start: Offset) -> Self {
        Self {
            summary: StoreSummary {
                persisted: start,
                ..summary
            },
            start,
            objects: VecDeque::new(),
            entries: 0,
        }
    }

    pub fn objects_in(&self, range: OffsetRange) -> impl Iterator<Item = PersistedObject> {
        let first = self
            .objects
            .partition_point(|object| object.end <= range.start);
        let start = first
            .checked_sub(1)
            .map_or(self.start, |before| self.objects[before].end);
        let placed = self.objects.range(first..).scan(start, |start, object| {
            Some((std::mem::replace(start, object.end), object))
        });
        placed
            .map(|(start, object)| object.at(&self.summary.name, start))
            .take_while(move |object| object.key.range.overlaps(range))
    }

    pub fn has_object_below(&self, before: Offset) -> bool {
        self.objects
            .front()
            .is_some_and(|object| object.end <= before)
    }

    /// Whether most entries under its key tell of objects that are gone.
    pub fn is_worth_rewriting(&self) -> bool {
        self.entries > 2 * self.summary.objects + 100
    }

    pub fn whole(&self) -> Update {
        Update::whole(
            &self.summary,
            self.start,
            self.objects.iter().copied().collect(),
        )
    }

    fn add(&mut self, object: Object) {
        self.summary.persisted = object.end;
        self.summary.objects += 1;
        self.summary.stored_bytes = self
            .summary
            .stored_bytes
            .saturating_add(object.stored_bytes);
        self.objects.push_back(object);
        self.entries += 1;
    }

    fn trim(&mut self, before: Offset) {
        while let Some(object) = self.objects.pop_front_if(|object| object.end <= before) {
            self.start = object.end;
            self.summary.objects -= 1;
            self.summary.stored_bytes = self
                .summary
                .stored_bytes
                .saturating_sub(object.stored_bytes);
        }
        self.entries += 1;
    }
}

impl Object {
    fn at(&self, store: &StoreName, start: Offset) -> PersistedObject {
        let key = ObjectKey::new(
            store.clone(),
            self.generation,
            OffsetRange::new(start, self.end),
        );
        PersistedObject::new(key, self.stored_bytes, self.newest_push)
    }
}

#[derive(Default)]
pub(super) struct Catalog {
    pub writer: Option<WriterId>,
    pub stores: BTreeMap<StoreName, Store>,
    /// The download counts as last saved.
    pub downloads: BTreeMap<StoreName, (Generation, u64)>,
    /// How many of the entries that were applied have since been superseded.
    pub superseded: u64,
}

impl Catalog {
    pub fn summary(&self, store: &StoreName) -> Option<&StoreSummary> {
        self.stores.get(store).map(|store| &store.summary)
    }

    pub fn store(&self, store: &StoreName, generation: Generation) -> Option<&Store> {
        self.stores
            .get(store)
            .filter(|store| store.summary.generation == generation)
    }

    /// An append that does not fit is passed over. It lost a race with its twin, or lingers before a
    /// put that supersedes it.
    fn update(&mut self, update: Update) {
        match update {
            Update::Writer(writer) => self.writer = Some(writer),
            Update::Whole {
                store: name,
                generation,
                deleted,
                start,
                objects,
                fields,
            } => {
                let mut store = Store::new(
                    StoreSummary {
                        deleted,
                        fields,
                        ..StoreSummary::new(name.clone(), generation)
                    },
                    start,
                );
                objects.into_iter().for_each(|object| store.add(object));
                self.superseded += self
                    .stores
                    .insert(name, store)
                    .map_or(0, |before| before.entries + 1);
            }
            Update::Persisted {
                store: name,
                start,
                object,
                new_fields,
            } => {
                let key = object.at(&name, start).key;
                if Progress::of(&key, self.summary(&name))
                    != (Progress::Pending { committed: start })
                {
                    return;
                }
                let begun =
                    || Store::new(StoreSummary::new(key.store.clone(), key.generation), start);
                let store = self.stores.entry(name).or_insert_with(begun);
                if store.summary.generation < key.generation {
                    *store = Store {
                        entries: store.entries,
                        ..begun()
                    };
                }
                store.add(object);
                store.summary.fields.merge(&new_fields);
            }
            Update::Trimmed {
                store,
                generation,
                before,
            } => {
                if let Some(store) = self
                    .stores
                    .get_mut(&store)
                    .filter(|store| store.summary.generation == generation)
                {
                    store.trim(before);
                }
            }
            Update::Downloaded {
                store,
                generation,
                bytes,
            } => {
                self.superseded +=
                    u64::from(self.downloads.insert(store, (generation, bytes)).is_some());
            }
        }
    }
}

impl State for Catalog {
    fn apply(&mut self, entry: Entry<'_>) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let (update, _) = logged::decode::<Update>(LOG_NAME, &entry)?;
        if !update.is_in_order() {
            return Err(logged::damaged(LOG_NAME, &entry, "its objects are out of order").into());
        }
        self.update(update);
        Ok(())
    }
}
