//! One store's objects, and their totals.

use std::collections::VecDeque;

use bucketlog_types::{Offset, OffsetRange};

use super::update::{Object, Update};
use crate::{PersistedObject, StoreSummary};

pub(super) struct StoreCatalog {
    pub summary: StoreSummary,
    start: Offset,
    objects: VecDeque<Object>,
    /// The entries under its key, and so about what a put of the whole catalog would supersede.
    pub entries: u64,
}

impl StoreCatalog {
    pub fn new(summary: StoreSummary, start: Offset) -> Self {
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

    pub fn add(&mut self, object: Object) {
        self.summary.persisted = object.end;
        self.summary.objects += 1;
        self.summary.stored_bytes = self
            .summary
            .stored_bytes
            .saturating_add(object.stored_bytes);
        self.objects.push_back(object);
        self.entries += 1;
    }

    pub fn merge(&mut self, start: Offset, wide: Object) {
        self.entries += 1;
        let key = wide.at(&self.summary.name, start).key;
        let overlapped = Vec::from_iter(self.objects_in(key.range));
        if !PersistedObject::are_covered_by(&overlapped, &key) {
            return;
        }
        let first = self.objects.partition_point(|object| object.end <= start);
        for object in self.objects.drain(first..first + overlapped.len()) {
            self.summary.stored_bytes = self
                .summary
                .stored_bytes
                .saturating_sub(object.stored_bytes);
        }
        self.objects.insert(first, wide);
        self.start = self.start.min(start);
        self.summary.objects = self.objects.len() as u64;
        self.summary.stored_bytes = self.summary.stored_bytes.saturating_add(wide.stored_bytes);
    }

    pub fn trim(&mut self, before: Offset) {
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
