//! One store's name on one writer, through all its generations.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use bucketlog::StoreInfo;

use super::{Shelf, Tick, WriterNumber, closes::Closes, cursors::Moves, expiry::Expiry};
use crate::payload::Payload;

/// Where a store stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Point {
    pub generation: u64,
    pub first_offset: u64,
    pub count: u64,
}

impl From<&StoreInfo> for Point {
    fn from(info: &StoreInfo) -> Self {
        Self {
            generation: info.generation.get(),
            first_offset: info.first_offset.get(),
            count: info.count,
        }
    }
}

/// A point that a store cannot fall behind, unless a delete that was not over by `since` ends it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Floor {
    pub point: Point,
    pub since: Tick,
}

impl Floor {
    pub fn raise(&mut self, point: Point, since: Tick) {
        if point.generation > self.point.generation {
            *self = Self { point, since };
        } else if point.generation == self.point.generation {
            self.point.first_offset = self.point.first_offset.max(point.first_offset);
            self.point.count = self.point.count.max(point.count);
            self.since = self.since.max(since);
        }
    }
}

/// What was known of a store when a call began.
#[derive(Debug, Clone, Copy)]
pub struct Look {
    pub shelf: Shelf,
    pub began: Tick,
    pub seen: Floor,
    pub persisted: Floor,
}

/// A call of delete or trim.
pub(super) struct Attempt {
    /// Where a trim was to end. A delete has none.
    before: Option<u64>,
    /// The latest generation that was known when it began.
    generation: u64,
    pub began: Tick,
    /// From then on it has no new effect.
    pub ended: Tick,
    succeeded: bool,
    /// What a delete answered: whether it has ended a generation.
    pub deleted: Option<bool>,
}

#[derive(Default)]
pub struct Timeline {
    /// The pushes that are known to be stored, by generation and offset.
    pub(super) places: BTreeMap<(u64, u64), Payload>,
    pub(super) seen: Floor,
    /// What must survive the loss of the machine.
    pub persisted: Floor,
    /// Where this writer's recovery found the store.
    pub(super) inherited: Option<Point>,
    attempts: Vec<Attempt>,
    /// For each generation, when it was first known to have begun, and last known to be live.
    pub(super) sightings: BTreeMap<u64, (Tick, Tick)>,
    /// Each may have begun a generation that nobody has seen.
    pub(super) unanswered_pushes: usize,
    pub(super) moves: Moves,
    pub(super) closes: Closes,
    pub(super) expiry: Expiry,
}

impl Timeline {
    pub(super) fn look(&self, shelf: Shelf, began: Tick) -> Look {
        Look {
            shelf,
            began,
            seen: self.seen,
            persisted: self.persisted,
        }
    }

    pub(super) fn place(
        &mut self,
        look: &Look,
        generation: u64,
        offset: u64,
        payload: Payload,
        origin: WriterNumber,
    ) -> Result<()> {
        let (shelf, count) = (look.shelf, offset + payload.count());
        let cut_off = self.inherited_in(generation).count;
        ensure!(
            if origin == shelf.0 {
                offset >= cut_off
            } else {
                count <= cut_off
            },
            "{payload:?} of writer {origin} is at offset {offset} of {shelf:?}, whose cut-off is {cut_off}"
        );
        self.check_is_free(shelf, generation, offset, payload)?;
        self.closes.check_count(shelf, generation, count)?;
        self.places.insert((generation, offset), payload);
        // A push is whole: to see any of it is to know that all of it is there.
        let point = Point {
            generation,
            count,
            first_offset: 0,
        };
        self.seen.raise(point, look.began);
        Ok(())
    }

    pub(super) fn check_is_free(
        &self,
        shelf: Shelf,
        generation: u64,
        offset: u64,
        payload: Payload,
    ) -> Result<()> {
        let earlier = (generation, 0)..(generation, offset + payload.count());
        if let Some((&(_, start), &other)) = self.places.range(earlier).next_back() {
            ensure!(
                other == payload || start + other.count() <= offset,
                "records of {shelf:?} are lost: {other:?} had offset {start}, and {payload:?} has {offset}"
            );
        }
        Ok(())
    }

    pub(super) fn observe(&mut self, look: &Look, found: Option<Point>) -> Result<()> {
        let (shelf, Floor { point: due, since }) = (look.shelf, look.seen);
        let is_kept = match found {
            Some(point) if point.generation <= due.generation => {
                point.generation == due.generation
                    && point.count >= due.count
                    && point.first_offset >= due.first_offset
            }
            _ => due.generation == 0 || self.may_be_deleted(since),
        };
        ensure!(
            is_kept,
            "records of {shelf:?} are lost: it stood at {due:?}, and now at {found:?}"
        );
        self.check_not_expired(look, found)?;
        if let Some(point) = found {
            self.closes
                .check_count(shelf, point.generation, point.count)?;
            self.seen.raise(point, look.began);
        }
        Ok(())
    }

    /// Gives the number with which to [end](Self::end_attempt) it, if it is ever known to be over.
    pub(super) fn begin_attempt(&mut self, look: &Look, before: Option<u64>) -> usize {
        self.attempts.push(Attempt {
            before,
            generation: look.seen.point.generation,
            began: look.began,
            ended: Tick::MAX,
            succeeded: false,
            deleted: None,
        });
        self.attempts.len() - 1
    }

    pub(super) fn end_attempt(
        &mut self,
        number: usize,
        now: Tick,
        succeeded: bool,
        deleted: Option<bool>,
    ) {
        let attempt = &mut self.attempts[number];
        (attempt.ended, attempt.succeeded, attempt.deleted) = (now, succeeded, deleted);
    }

    /// Notes that `generation` was live at some moment from `began` to `now`.
    pub(super) fn sight(&mut self, generation: u64, began: Tick, now: Tick) {
        let (_, last_live) = self.sightings.entry(generation).or_insert((now, began));
        *last_live = began.max(*last_live);
    }

    pub(super) fn settle_attempts(&mut self, now: Tick) {
        (self.attempts.iter_mut()).for_each(|attempt| attempt.ended = attempt.ended.min(now));
    }

    /// Notes that the bucket has what `look` knew of, and the trim to `first_offset` if there was one.
    pub(super) fn note_persisted(&mut self, look: &Look, count: u64, first_offset: u64) {
        let Floor { point, since } = look.seen;
        if !self.may_be_deleted(since) {
            let point = Point {
                count,
                first_offset,
                ..point
            };
            self.persisted.raise(point, since);
            self.seen.raise(point, since);
        }
    }

    pub(super) fn deletes(&self) -> impl Iterator<Item = &Attempt> {
        (self.attempts.iter()).filter(|attempt| attempt.before.is_none())
    }

    pub fn has_had_a_delete(&self) -> bool {
        self.deletes().next().is_some()
    }

    pub fn may_be_deleted(&self, since: Tick) -> bool {
        self.may_be_deleted_by_a_call(since) || self.expiry.may_have_expired(since)
    }

    /// A delete that says that there was no store excuses nothing.
    pub(super) fn may_be_deleted_by_a_call(&self, since: Tick) -> bool {
        self.deletes()
            .any(|delete| delete.ended >= since && delete.deleted != Some(false))
    }

    pub(super) fn was_deleted_between(&self, from: Tick, to: Tick) -> bool {
        (self.deletes()).any(|delete| delete.succeeded && from < delete.began && delete.ended < to)
    }

    /// The furthest that a generation, which did not exist before `born`, may have been trimmed.
    pub(super) fn furthest_trim(&self, generation: u64, born: Tick) -> u64 {
        (self.attempts.iter())
            .filter(|trim| trim.generation <= generation && trim.ended >= born)
            .filter_map(|trim| trim.before)
            .fold(self.inherited_in(generation).first_offset, u64::max)
    }

    /// The last push that is known to begin below `offset`.
    pub(super) fn push_before(&self, generation: u64, offset: u64) -> Option<Payload> {
        let mut earlier = self.places.range((generation, 0)..(generation, offset));
        earlier.next_back().map(|(_, payload)| *payload)
    }

    fn inherited_in(&self, generation: u64) -> Point {
        (self.inherited)
            .filter(|point| point.generation == generation)
            .unwrap_or_default()
    }
}
