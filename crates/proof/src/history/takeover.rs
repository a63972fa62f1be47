//! What one writer owes to the next: all that it ever called persisted, even after the takeover.

use anyhow::{Result, ensure};

use super::{History, Point, WriterNumber, timeline::Floor};

impl History {
    pub fn note_recovered(
        &mut self,
        writer: WriterNumber,
        stores: impl IntoIterator<Item = (&'static str, Point)>,
    ) -> Result<()> {
        let now = self.tick();
        for (store, point) in stores {
            let timeline = self.timeline((writer, store));
            timeline.inherited = Some(point);
            timeline.sight(point.generation, 0, now);
            timeline.seen.raise(point, now);
            timeline.persisted.raise(point, now);
        }
        self.successors.push(writer);
        self.check_takeovers()
    }

    pub fn check_takeovers(&self) -> Result<()> {
        let earlier = [0].iter().chain(&self.successors);
        for (&old, &new) in earlier.zip(&self.successors) {
            for &(_, store) in self.timelines.keys() {
                self.check_closes_are_inherited((old, store), (new, store))?;
            }
            for (&shelf, giver) in self.timelines.iter().filter(|(shelf, _)| shelf.0 == old) {
                let Floor { point: due, since } = giver.persisted;
                if due.count == 0 || giver.may_be_deleted(since) {
                    continue;
                }
                let heir = self.timelines.get(&(new, shelf.1));
                let found = heir.and_then(|heir| heir.inherited).unwrap_or_default();
                ensure!(
                    found.generation > due.generation
                        && found.count >= due.count
                        && found.first_offset >= due.first_offset,
                    "persisted records of {shelf:?} are lost: it stood at {due:?}, and was recovered at {found:?}"
                );
                let generation = due.generation;
                self.check_trim(
                    shelf,
                    Point {
                        generation,
                        ..found
                    },
                )?;
                let inherited = (found.generation, 0)..(found.generation, found.count);
                let places = heir
                    .into_iter()
                    .flat_map(|heir| heir.places.range(inherited.clone()));
                for (&(_, offset), &payload) in places {
                    giver.check_is_free(shelf, generation, offset, payload)?;
                }
            }
        }
        Ok(())
    }
}
