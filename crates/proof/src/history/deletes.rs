//! Holds the answers of deletes against the generations that have ended.
//!
//! Each generation that has ended, and cannot have expired, takes a delete of its own, which did not answer that there was no
//! store. Each delete that answered that there was one takes a generation of its own. An answer may
//! come after its effect has been seen, so this is checked once the calls are over.

use std::iter::repeat_n;

use anyhow::{Result, bail};

use super::{History, Tick, Timeline};

/// From when to when something may have happened.
type Span = (Tick, Tick);

impl History {
    pub fn check_deletes(&self) -> Result<()> {
        for (shelf, timeline) in &self.timelines {
            let spans = |answers: &[Option<bool>]| {
                let deletes = timeline
                    .deletes()
                    .filter(|delete| answers.contains(&delete.deleted));
                Vec::from_iter(deletes.map(|delete| (delete.began, delete.ended)))
            };
            let (certain, possible) = timeline.generation_ends();
            let mut unexpired = certain.clone();
            unexpired.retain(|&(since, _)| !timeline.expiry.may_have_expired(since));
            if let Some(end) = unpaired(unexpired, spans(&[Some(true), None])) {
                bail!(
                    "records of {shelf:?} are lost: a generation ended in {end:?}, and no delete owns to it"
                );
            }
            if let Some(delete) = unpaired(spans(&[Some(true)]), [certain, possible].concat()) {
                bail!(
                    "the delete of {shelf:?} in {delete:?} said that it ended a generation, and none is left for it"
                );
            }
        }
        Ok(())
    }
}

impl Timeline {
    /// When the generations ended that certainly have, and when others may have.
    fn generation_ends(&self) -> (Vec<Span>, Vec<Span>) {
        let (mut certain, mut live_at) = (Vec::new(), 0);
        let mut sightings = self.sightings.iter().peekable();
        while let Some((generation, &(_, last_live))) = sightings.next() {
            live_at = last_live.max(live_at);
            if let Some((next, _)) = sightings.peek() {
                let begun = self.sightings.range(*next..).map(|(_, (begun, _))| *begun);
                let span = (live_at, begun.min().unwrap_or(Tick::MAX));
                certain.extend(repeat_n(span, (*next - generation) as usize));
            }
        }
        let latest = self
            .sightings
            .last_key_value()
            .map(|_| (live_at, Tick::MAX));
        let unseen = repeat_n((0, Tick::MAX), self.unanswered_pushes);
        (certain, latest.into_iter().chain(unseen).collect())
    }
}

/// Gives each of `needs` an overlapping one of `offers`, and tells of one that is left without.
/// Serving first what ends first, with what ends first, finds a pairing if there is one.
fn unpaired(mut needs: Vec<Span>, mut offers: Vec<Span>) -> Option<Span> {
    for spans in [&mut needs, &mut offers] {
        spans.sort_by_key(|&(start, end)| (end, start));
    }
    needs.into_iter().find(|&(start, end)| {
        let offer = offers
            .iter()
            .position(|offer| offer.0 <= end && start <= offer.1);
        offer.map(|at| offers.remove(at)).is_none()
    })
}

#[cfg(test)]
mod tests {
    use crate::history::{Answer, Call, History, Shelf};

    const SHELF: Shelf = (0, "a");

    fn create(history: &mut History, generation: u64) {
        let begun = history.begin(SHELF, Call::Create);
        history.acknowledge(&begun, (generation, 0), false).unwrap();
    }

    /// Two deletes run at once, while the store goes from generation 1 to `last`.
    fn race(answers: [bool; 2], last: u64) -> anyhow::Result<()> {
        let mut history = History::default();
        create(&mut history, 1);
        let deletes = answers.map(|answer| (history.begin(SHELF, Call::Delete), answer));
        (2..=last).for_each(|generation| create(&mut history, generation));
        for (begun, answer) in deletes {
            history.end(&begun, &Answer::Deleted(answer))?;
        }
        create(&mut history, last);
        history.check_deletes()
    }

    #[test]
    fn as_many_deletes_must_say_true_as_generations_have_ended() {
        for last in 1..=3 {
            for answers in [[false, false], [false, true], [true, false], [true, true]] {
                let said_true = answers.iter().filter(|answer| **answer).count() as u64;
                let is_possible = said_true == last - 1 && said_true > 0;
                assert_eq!(
                    race(answers, last).is_ok(),
                    is_possible,
                    "{answers:?} {last}"
                );
            }
        }
    }
}
