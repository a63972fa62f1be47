//! Which of a store's records a table can still get.

use bucketlog::{
    Generation, Offset, OffsetRange, StoreInfo, Timestamp,
    buffer::{Inherited, StoreState},
};

use crate::name::Place;

/// A store's persisted records at one moment, by the generation that they were pushed in.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Lineage {
    /// The generation to read in.
    pub generation: Generation,
    pub created_at: Timestamp,
    pub persisted: Offset,
    first_offset: Offset,
    inherited: Vec<Inherited>,
}

impl Lineage {
    /// Each generation with its persisted records, trimmed ones too, oldest first.
    fn spans(&self) -> impl Iterator<Item = (Generation, OffsetRange)> {
        let ends = (self.inherited.iter()).map(|earlier| (earlier.generation, earlier.cut_off));
        let ends = ends.chain([(self.generation, self.persisted)]);
        ends.scan(Offset::ZERO, |start, (generation, end)| {
            let start = std::mem::replace(start, end);
            Some((generation, OffsetRange::new(start, end.max(start))))
        })
    }

    fn spans_from(&self, place: Place) -> impl Iterator<Item = (Generation, OffsetRange)> {
        let spans = self.spans().filter(move |span| span.0 >= place.generation);
        spans.map(
            move |(generation, range)| match generation == place.generation {
                true => (generation, range.intersect(from(place.offset))),
                false => (generation, range),
            },
        )
    }

    /// The first record that is left at or after `place`, and the end of its generation's records.
    pub fn next_from(&self, place: Place) -> Option<(Place, Offset)> {
        self.spans_from(place).find_map(|(generation, range)| {
            let left = range.intersect(from(self.first_offset));
            let offset = left.start;
            (!left.is_empty()).then_some((Place { generation, offset }, left.end))
        })
    }

    /// The offset from which a table that ends at `place` needs the records.
    pub fn needed_from(&self, place: Place) -> Offset {
        (self.next_from(place)).map_or(self.persisted, |(next, _)| next.offset)
    }

    /// How many records a table that ends at `place` has yet to get.
    pub fn lag(&self, place: Place) -> u64 {
        self.persisted - self.needed_from(place)
    }

    /// How many records from `place` on are trimmed away.
    pub fn trimmed_from(&self, place: Place) -> u64 {
        let trimmed = OffsetRange::new(Offset::ZERO, self.first_offset);
        (self
            .spans_from(place)
            .map(|(_, range)| range.intersect(trimmed).count()))
        .sum()
    }

    /// Where a table ends that has all of it.
    pub fn end(&self) -> Place {
        Place {
            generation: self.generation,
            offset: self.persisted,
        }
    }

    pub fn has_generation(&self, generation: Generation) -> bool {
        self.spans().any(|span| span.0 == generation)
    }
}

fn from(offset: Offset) -> OffsetRange {
    OffsetRange::new(offset, Offset::MAX)
}

impl From<&StoreInfo> for Lineage {
    fn from(info: &StoreInfo) -> Self {
        Self {
            generation: info.generation,
            created_at: info.created_at,
            persisted: Offset::new(info.persisted),
            first_offset: info.first_offset,
            inherited: info.inherited.clone(),
        }
    }
}

impl From<&StoreState> for Lineage {
    fn from(state: &StoreState) -> Self {
        Self {
            generation: state.generation,
            created_at: state.created_at,
            persisted: state.emptied,
            first_offset: state.first_offset,
            inherited: state.inherited.clone(),
        }
    }
}
