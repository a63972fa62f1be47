//! The calls of a worker that keeps its place in a cursor.

use anyhow::Result;
use bucketlog::{CursorOptions, ErrorKind, StoreCursors};

use super::client::{Client, Outcome};
use crate::history::{CURSORS, Move};

impl Client {
    pub async fn cursors(&self, store: &'static str) -> Result<Option<StoreCursors>> {
        let (look, history) = (self.look(store), &self.world().history);
        match (self.call(format_args!("cursors {store}"), self.store.cursors(store))).await? {
            Outcome::Done(found) => {
                (history.lock()).observe_cursors(&look, found.generation.get(), &found.cursors)?;
                Ok(Some(found))
            }
            Outcome::Failed(absent) if absent.kind() == ErrorKind::NotFound => {
                history.lock().observe(&look, None).map(|()| None)
            }
            _ => Ok(None),
        }
    }

    /// Moves a cursor to the store's end, as it was last seen.
    pub async fn catch_cursor_up(&self, store: &'static str) -> Result<()> {
        let seen = self.look(store).seen.point;
        let what = Move {
            name: CURSORS[0],
            generation: Some(seen.generation),
            to: Some(seen.count),
            expected: None,
        };
        self.move_cursor(store, what).await
    }

    /// Mostly reads on from a cursor and moves it past that. At times it rewinds or removes it.
    pub async fn work(&self, store: &'static str) -> Result<()> {
        let (world, Some(found)) = (self.world(), self.cursors(store).await?) else {
            return Ok(());
        };
        let name = CURSORS[usize::from(world.chance(0.3))];
        let start = found.get(name).map_or(found.first_offset, |at| at.offset);
        let mut what = Move {
            name,
            generation: Some(found.generation.get()),
            to: Some(found.first_offset.get() + world.number(0..=5)),
            expected: None,
        };
        match (found.read_from(name), world.number(0..=9)) {
            (_, 0) => (what.generation, what.to) = (None, None),
            (Err(_), _) => world.count("cursor: passed by a trim", 1),
            (_, 1) => {}
            (Ok(options), _) => {
                let read = self
                    .read(store, options.limit(world.number(1..=500)))
                    .await?;
                what.to = Some(start.get() + read.map_or(0, |read| read.records));
                what.expected = Some(start.get());
            }
        }
        self.move_cursor(store, what).await
    }

    async fn move_cursor(&self, store: &'static str, what: Move) -> Result<()> {
        let call = async {
            let (Some(generation), Some(to)) = (what.generation, what.to) else {
                return self.store.delete_cursor(store, what.name).await.map(drop);
            };
            let options = CursorOptions::default().generation(generation);
            let options = (what.expected.into_iter()).fold(options, CursorOptions::expect_offset);
            (self
                .store
                .set_cursor_with(store, what.name, to, options)
                .await)
                .map(drop)
        };
        let world = self.world();
        let begun = (world.history.lock()).begin_move((self.machine.number, store), what);
        let (event, refusal) = match self.call(format_args!("{what:?} {store}"), call).await? {
            Outcome::Done(()) => ("cursor: moved", None),
            Outcome::Failed(cause) => ("cursor: move refused", Some(cause)),
            Outcome::Unknown => {
                world.count("cursor: outcome unknown", 1);
                return Ok(());
            }
        };
        world.count(event, 1);
        world.history.lock().end_move(begun, refusal.as_ref())
    }
}
