//! Holds what is seen of cursors against the moves that were asked for.
//!
//! A cursor stands where some move put it that was not refused, and that no other has certainly
//! replaced. A sighting counts as a move too, so what was once seen cannot be taken back.

use anyhow::{Result, ensure};
use bucketlog::{Cursor, Detail, Error, ErrorKind};

use super::{History, Look, Point, Shelf, Tick, Timeline};

/// The cursors that clients use, in every store.
pub const CURSORS: [&str; 2] = ["w", "w-1"];

/// A cursor's move, or with no offset its removal.
#[derive(Debug, Clone, Copy)]
pub struct Move {
    pub name: &'static str,
    /// A removal names none, so it may hit any.
    pub generation: Option<u64>,
    pub to: Option<u64>,
    pub expected: Option<u64>,
}

/// A move under way. If its outcome is never known, it is simply dropped.
pub struct BegunMove(Look, usize);

struct Attempt {
    what: Move,
    began: Tick,
    ended: Tick,
    is_refused: bool,
}

#[derive(Default)]
pub(super) struct Moves {
    attempts: Vec<Attempt>,
    /// The moves that had ended by this look are in the bucket.
    pub flushed: Option<Look>,
}

impl Moves {
    /// Where a cursor may have stood at some moment from `since` on.
    fn places(&self, generation: u64, name: &str, since: Tick) -> Vec<Option<u64>> {
        let own = || (self.attempts.iter()).filter(|at| at.what.name == name && !at.is_refused);
        let settled = own().filter(|at| at.what.generation == Some(generation) && at.ended < since);
        let replaced_by = settled.map(|at| at.began).max();
        let standing = own()
            .filter(|at| at.what.generation.is_none_or(|own| own == generation))
            .filter(|at| Some(at.ended) >= replaced_by);
        let untouched = replaced_by.is_none().then_some(None);
        standing.map(|at| at.what.to).chain(untouched).collect()
    }

    fn sight(&mut self, generation: u64, cursors: &[Cursor], began: Tick, ended: Tick) {
        self.attempts.extend(CURSORS.map(|name| Attempt {
            what: Move {
                name,
                generation: Some(generation),
                to: offset_of(cursors, name),
                expected: None,
            },
            began,
            ended,
            is_refused: false,
        }));
    }
}

fn offset_of(cursors: &[Cursor], name: &str) -> Option<u64> {
    let cursor = cursors.iter().find(|cursor| &*cursor.name == name);
    cursor.map(|cursor| cursor.offset.get())
}

impl History {
    pub fn begin_move(&mut self, shelf: Shelf, what: Move) -> BegunMove {
        let look = self.look(shelf);
        let attempts = &mut self.timeline(shelf).moves.attempts;
        attempts.push(Attempt {
            what,
            began: look.began,
            ended: Tick::MAX,
            is_refused: false,
        });
        BegunMove(look, attempts.len() - 1)
    }

    /// Ends a move, and checks what its answer says of where the cursor stood.
    pub fn end_move(
        &mut self,
        BegunMove(look, number): BegunMove,
        refusal: Option<&Error>,
    ) -> Result<()> {
        let (now, known) = (self.tick(), look.seen.point);
        let timeline = self.timeline(look.shelf);
        let is_known = known.generation > 0 && !timeline.may_be_deleted(look.seen.since);
        let moves = &mut timeline.moves;
        // A move does not explain where it found the cursor.
        moves.attempts[number].is_refused = true;
        let mut what = moves.attempts[number].what;
        what.generation = what.generation.or(is_known.then_some(known.generation));
        let stood_at = match refusal.map(Error::detail) {
            None => what.expected,
            Some(Some(Detail::CursorOffset(offset))) => Some(offset),
            Some(_) => None,
        };
        if let (Some(generation), Some(offset)) = (what.generation, stood_at) {
            let places = moves.places(generation, what.name, look.began);
            ensure!(
                (places.contains(&Some(offset)) || places.contains(&None))
                    && refusal.is_none() == (what.expected == Some(offset)),
                "{what:?} in {:?} found its cursor at {offset}, which stood at one of {places:?}",
                look.shelf
            );
        }
        let attempt = &mut moves.attempts[number];
        (attempt.what, attempt.ended, attempt.is_refused) = (what, now, refusal.is_some());
        match refusal.map(Error::kind) {
            Some(ErrorKind::NotFound) => self.observe(&look, None),
            _ => Ok(()),
        }
    }

    /// Checks the cursors that a call found, and the store's count that their lags imply.
    pub fn observe_cursors(
        &mut self,
        look: &Look,
        generation: u64,
        cursors: &[Cursor],
    ) -> Result<()> {
        for cursor in cursors {
            self.observe_count(look, generation, cursor.offset.get() + cursor.lag)?;
        }
        let now = self.tick();
        let moves = &mut self.timeline(look.shelf).moves;
        for name in CURSORS {
            let (found, places) = (
                offset_of(cursors, name),
                moves.places(generation, name, look.began),
            );
            ensure!(
                places.contains(&found),
                "a move of cursor {name} of {:?} is lost or made up: it is at {found:?}, and not at one of {places:?}",
                look.shelf
            );
        }
        moves.sight(generation, cursors, look.began, now);
        Ok(())
    }

    /// Checks the cursors that the latest recovery found: none is older than the last flush, or
    /// ahead of the records. It comes after [`note_recovered`](Self::note_recovered).
    pub fn note_recovered_cursors(&mut self, shelf: Shelf, cursors: &[Cursor]) -> Result<()> {
        let look = self.look(shelf);
        let Point {
            generation, count, ..
        } = look.seen.point;
        let giver = (self.successors.iter().rev().nth(1).copied()).unwrap_or(0);
        for name in CURSORS {
            let found = offset_of(cursors, name);
            let due = self.timeline((giver, shelf.1)).flushed_places(name);
            let is_kept = |place: &Option<u64>| place.map(|offset| offset.min(count)) == found;
            ensure!(
                found <= Some(count) && due.as_ref().is_none_or(|due| due.iter().any(is_kept)),
                "cursor {name} of {shelf:?} was recovered at {found:?} of {count}, and flushed at one of {due:?}"
            );
        }
        let moves = &mut self.timeline(shelf).moves;
        moves.sight(generation, cursors, 0, 0);
        moves.flushed = Some(look);
        Ok(())
    }
}

impl Timeline {
    /// Where the bucket may have a cursor, if a flush has made that certain.
    fn flushed_places(&self, name: &str) -> Option<Vec<Option<u64>>> {
        let flush = self.moves.flushed?;
        (flush.seen.point.generation > 0 && !self.may_be_deleted(flush.seen.since))
            .then(|| (self.moves).places(flush.seen.point.generation, name, flush.began))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::history::{Answer, Call};

    const SHELF: Shelf = (0, "a");

    fn at(offset: u64, count: u64) -> Vec<Cursor> {
        from_value(json!([{"name": "w", "offset": offset, "lag": count.saturating_sub(offset)}]))
            .unwrap()
    }

    /// The cursor was moved to 3 and to 5 and flushed, and a move to 7 got no answer.
    fn history() -> History {
        let mut history = History::default();
        let look = history.look(SHELF);
        history.observe_count(&look, 1, 9).unwrap();
        for to in [3, 5, 7] {
            let what = Move {
                name: "w",
                generation: Some(1),
                to: Some(to),
                expected: None,
            };
            let begun = history.begin_move(SHELF, what);
            if to < 7 {
                history.end_move(begun, None).unwrap();
            }
        }
        let flush = history.begin(SHELF, Call::Flush);
        history.end(&flush, &Answer::Flushed).unwrap();
        history
    }

    #[test]
    fn a_cursor_may_be_seen_only_where_a_move_that_still_counts_put_it() {
        for (sightings, is_possible) in [
            ([5, 7], true),
            ([3, 5], false),
            ([7, 5], false),
            ([5, 6], false),
        ] {
            let mut history = history();
            let outcome = sightings.into_iter().try_for_each(|offset| {
                let look = history.look(SHELF);
                history.observe_cursors(&look, 1, &at(offset, 9))
            });
            assert_eq!(outcome.is_ok(), is_possible, "{sightings:?}");
        }
    }

    #[test]
    fn a_recovered_cursor_may_not_be_older_than_its_flush() {
        for (cursors, is_possible) in [
            (at(5, 9), true),
            (at(7, 9), true),
            (at(3, 9), false),
            (vec![], false),
        ] {
            let mut history = history();
            let point = Point {
                generation: 2,
                first_offset: 0,
                count: 9,
            };
            history.note_recovered(1, [("a", point)]).unwrap();
            let outcome = history.note_recovered_cursors((1, "a"), &cursors);
            assert_eq!(outcome.is_ok(), is_possible, "{cursors:?}");
        }
    }
}
