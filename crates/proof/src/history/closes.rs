//! What a close obliges a store to: its count is final, on this writer and, once the close is
//! answered, on every later one.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use bucketlog::StoreInfo;

use super::{History, Look, Point, Shelf, Tick, Timeline};

#[derive(Default)]
pub(super) struct Closes {
    /// The generations that someone has tried to close, or that a recovery found closed.
    asked: BTreeSet<u64>,
    /// For each generation that is known to be closed: its count, and since when that is known.
    known: BTreeMap<u64, (u64, Tick)>,
    /// The latest generation whose close is in the bucket, and a time at which it was live.
    published: Option<(u64, Tick)>,
    /// Whether this writer's recovery found the store closed.
    is_inherited: bool,
}

impl Closes {
    /// Checks that `generation` may have as many records as `count`.
    pub fn check_count(&self, shelf: Shelf, generation: u64, count: u64) -> Result<()> {
        let closed_at = self.known.get(&generation).map(|(count, _)| *count);
        ensure!(
            closed_at.is_none_or(|closed_at| count <= closed_at),
            "{shelf:?} is closed at {closed_at:?} records, and has {count}"
        );
        Ok(())
    }

    /// Checks that `generation` may still have been open when a call began.
    pub fn check_open(&self, look: &Look, generation: u64) -> Result<()> {
        ensure!(
            (self.known.get(&generation)).is_none_or(|(_, since)| *since > look.began),
            "generation {generation} of {:?} was closed, and is open again",
            look.shelf
        );
        Ok(())
    }

    pub fn may_be_closed(&self) -> bool {
        !self.asked.is_empty()
    }
}

impl Timeline {
    /// The most records that `generation` is known to have had.
    fn known_count(&self, generation: u64) -> u64 {
        let last = (self.places.range((generation, 0)..(generation + 1, 0))).next_back();
        let placed = last.map_or(0, |((_, offset), payload)| offset + payload.count());
        let seen = Some(self.seen.point).filter(|seen| seen.generation == generation);
        placed.max(seen.map_or(0, |seen| seen.count))
    }
}

impl History {
    pub fn begin_close(&mut self, shelf: Shelf, generation: u64) -> Look {
        self.timeline(shelf).closes.asked.insert(generation);
        self.look(shelf)
    }

    /// Ends a close that succeeded, and so is in the bucket with all the records.
    pub fn end_close(&mut self, look: &Look, generation: u64, count: u64) -> Result<()> {
        self.observe_closed(look, generation, count)?;
        let timeline = self.timeline(look.shelf);
        let published = &mut timeline.closes.published;
        *published = Some((generation, look.began)).max(*published);
        if !timeline.may_be_deleted(look.began) {
            let point = Point {
                generation,
                count,
                first_offset: 0,
            };
            timeline.persisted.raise(point, look.began);
        }
        Ok(())
    }

    /// Checks a call that found `generation` closed at `count`.
    pub fn observe_closed(&mut self, look: &Look, generation: u64, count: u64) -> Result<()> {
        let (now, shelf) = (self.tick(), look.shelf);
        let timeline = self.timeline(shelf);
        ensure!(
            timeline.closes.asked.contains(&generation),
            "nobody has closed generation {generation} of {shelf:?}"
        );
        let (closed_at, _) = *(timeline.closes.known.entry(generation)).or_insert((count, now));
        let known = timeline.known_count(generation);
        ensure!(
            closed_at == count && known <= count,
            "{shelf:?} is closed at {count} records, after {known} were seen and a close at {closed_at}"
        );
        self.observe_count(look, generation, count).map(drop)
    }

    /// Checks whether `info` calls the store closed.
    pub fn observe_close_in(&mut self, look: &Look, info: &StoreInfo) -> Result<()> {
        if info.closed {
            return self.observe_closed(look, info.generation.get(), info.count);
        }
        (self.timeline(look.shelf).closes).check_open(look, info.generation.get())
    }

    /// Notes a store that a recovery found closed, before [`note_recovered`](Self::note_recovered).
    pub fn note_recovered_closed(
        &mut self,
        shelf: Shelf,
        Point {
            generation, count, ..
        }: Point,
    ) {
        let now = self.tick();
        let closes = &mut self.timeline(shelf).closes;
        closes.asked.insert(generation);
        closes.known.insert(generation, (count, now));
        (closes.published, closes.is_inherited) = (Some((generation, now)), true);
    }

    /// Checks what the writer of `heir` has made of the closes of the one before it.
    pub(super) fn check_closes_are_inherited(&self, giver: Shelf, heir: Shelf) -> Result<()> {
        let closed = (self.timelines.get(&heir)).filter(|heir| heir.closes.is_inherited);
        let closed_at = closed
            .and_then(|heir| heir.inherited)
            .map(|point| point.count);
        let unused = Timeline::default();
        let before = self.timelines.get(&giver).unwrap_or(&unused);
        if let Some(count) = closed_at {
            ensure!(
                (before.closes.asked.iter()).any(|asked| before.known_count(*asked) <= count),
                "{heir:?} is recovered as closed at {count} records, where no close had left it"
            );
        }
        if let Some((generation, since)) = before.closes.published {
            let due = before
                .closes
                .known
                .get(&generation)
                .map(|(count, _)| *count);
            ensure!(
                closed_at == due || before.may_be_deleted(since),
                "the close of {giver:?} at {due:?} records is lost: it was recovered as {closed_at:?}"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{history::Call, payload::Payload};

    const SHELF: Shelf = (0, "a");

    fn push(history: &mut History, offset: u64) -> Result<u64> {
        let payload = Payload::new(history.tick(), false);
        let begun = history.begin(SHELF, Call::Push(payload));
        history.acknowledge(&begun, (1, offset), false)?;
        Ok(offset + payload.count())
    }

    fn closed() -> (History, Point) {
        let mut history = History::default();
        let count = push(&mut history, 0).unwrap();
        let look = history.begin_close(SHELF, 1);
        history.end_close(&look, 1, count).unwrap();
        let point = Point {
            generation: 2,
            first_offset: 0,
            count,
        };
        (history, point)
    }

    #[test]
    fn a_push_after_a_close_and_a_recovery_that_reopens_the_store_are_caught() {
        let (mut history, point) = closed();
        assert!(push(&mut history, point.count).is_err());
        assert!(closed().0.note_recovered(1, [("a", point)]).is_err());

        let (mut history, point) = closed();
        history.note_recovered_closed((1, "a"), point);
        history.note_recovered(1, [("a", point)]).unwrap();
    }
}
