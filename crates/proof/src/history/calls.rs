//! The calls that change a store, from their beginning to their answer, and the records of reads.

use anyhow::{Result, ensure};
use bucketlog::{Chunk, OffsetRange};
use tokio::time::Instant;

use super::{History, Look, Point, Push, Shelf};
use crate::payload::Payload;

#[derive(Debug, Clone, Copy)]
pub enum Call {
    Push(Payload),
    Flush,
    Trim(u64),
    Delete,
}

/// A call under way. If its outcome is never known, it is simply dropped.
pub struct Begun {
    look: Look,
    call: Call,
    /// Its number in the timeline, if it is a delete or a trim.
    attempt: Option<usize>,
}

impl History {
    pub fn begin(&mut self, shelf: Shelf, call: Call) -> Begun {
        let look = self.look(shelf);
        let attempt = match call {
            Call::Push(payload) => {
                self.pushes.entry(payload).or_insert(Push {
                    shelf,
                    began: (look.began, Instant::now()),
                    refused: false,
                    stored: None,
                    generation: None,
                });
                None
            }
            Call::Flush => None,
            Call::Trim(before) => Some(self.timeline(shelf).begin_attempt(&look, Some(before))),
            Call::Delete => Some(self.timeline(shelf).begin_attempt(&look, None)),
        };
        Begun {
            look,
            call,
            attempt,
        }
    }

    /// Ends a call with a definite answer. A delete or a trim that failed may have taken effect.
    pub fn end(&mut self, begun: &Begun, succeeded: bool) {
        let (look, now) = (&begun.look, self.tick());
        let timeline = self.timeline(look.shelf);
        if let Some(number) = begun.attempt {
            timeline.end_attempt(number, now, succeeded);
        }
        match begun.call {
            Call::Flush if succeeded => timeline.note_persisted(look, look.seen.point.count, 0),
            Call::Trim(before) if succeeded => timeline.note_persisted(look, before, before),
            _ => {}
        }
    }

    /// Ends a push that was stored, now or, if it is `repeated`, by an earlier try.
    pub fn acknowledge(
        &mut self,
        begun: &Begun,
        (generation, offset): (u64, u64),
        repeated: bool,
    ) -> Result<()> {
        if let Call::Push(payload) = begun.call {
            self.place(&begun.look, Some(generation), offset, payload)?;
        }
        if repeated {
            return Ok(());
        }
        // A push goes after all that was known when it began.
        self.observe_count(&begun.look, generation, offset)
            .map(drop)
    }

    /// Like [`observe`](Self::observe), for an answer that does not tell the first offset.
    pub fn observe_count(&mut self, look: &Look, generation: u64, count: u64) -> Result<Point> {
        let known = Some(look.seen.point).filter(|point| point.generation == generation);
        let point = Point {
            generation,
            count,
            ..known.unwrap_or_default()
        };
        self.observe(look, Some(point)).map(|()| point)
    }

    /// Checks each record of a chunk, which must begin what is left of its read, and gives its pushes.
    pub fn check_chunk(
        &mut self,
        look: &Look,
        generation: Option<u64>,
        rest: &mut OffsetRange,
        chunk: &Chunk,
    ) -> Result<Vec<Payload>> {
        let check = |(offset, record): (bucketlog::Offset, &[u8])| {
            ensure!(
                offset == rest.start && !rest.is_empty(),
                "a read gave offset {offset} in place of {rest}"
            );
            rest.start += 1;
            let (payload, index) = Payload::identify(record)?;
            ensure!(index <= offset.get(), "{payload:?} has lost its beginning");
            self.place(look, generation, offset.get() - index, payload)?;
            Ok(payload)
        };
        chunk.records().map(check).collect()
    }
}
