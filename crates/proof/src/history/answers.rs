//! The calls that change a store, from their beginning to their answer, and the records of reads.

use anyhow::{Result, ensure};
use bucketlog::{Detail, Error, ErrorKind, Offset, OffsetRange};
use tokio::time::Instant;

use super::{History, Look, Point, Push, Shelf};
use crate::payload::Payload;

#[derive(Debug, Clone, Copy)]
pub enum Call {
    Push(Payload),
    /// A push of no records.
    Create,
    Flush,
    Trim(u64),
    TrimByAge,
    Delete,
}

/// What a call other than an acknowledged push said.
#[derive(Debug, Clone)]
pub enum Answer {
    Flushed,
    /// The store's first offset.
    Trimmed(u64),
    /// Whether the store existed.
    Deleted(bool),
    Failed(Error),
}

/// A call under way. If its outcome is never known, it is simply dropped.
pub struct Begun {
    look: Look,
    at: Instant,
    call: Call,
    /// Its number in the timeline, if it is a delete or a trim.
    attempt: Option<usize>,
}

impl History {
    pub fn begin(&mut self, shelf: Shelf, call: Call) -> Begun {
        let look = self.look(shelf);
        if matches!(call, Call::Push(_) | Call::Create) {
            self.timeline(shelf).unanswered_pushes += 1;
        }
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
            Call::Create | Call::Flush | Call::TrimByAge => None,
            Call::Trim(before) => Some(self.timeline(shelf).begin_attempt(&look, Some(before))),
            Call::Delete => Some(self.timeline(shelf).begin_attempt(&look, None)),
        };
        Begun {
            look,
            at: Instant::now(),
            call,
            attempt,
        }
    }

    /// Ends a call, and checks its answer. A delete or a trim that failed may have taken effect.
    pub fn end(&mut self, begun: &Begun, answer: &Answer) -> Result<()> {
        let (look, now) = (&begun.look, self.tick());
        let timeline = self.timeline(look.shelf);
        if let Some(number) = begun.attempt {
            let deleted = match answer {
                Answer::Deleted(existed) => Some(*existed),
                _ => None,
            };
            timeline.end_attempt(number, now, !matches!(answer, Answer::Failed(_)), deleted);
        }
        match (begun.call, answer) {
            (_, Answer::Flushed) => {
                timeline.note_persisted(look, look.seen.point.count, 0);
                timeline.moves.flushed = Some(*look);
            }
            (_, Answer::Deleted(true)) => {}
            (_, Answer::Deleted(false)) => return self.observe(look, None),
            (call, &Answer::Trimmed(first_offset)) => {
                return self.check_trimmed(look, call, first_offset);
            }
            (call, Answer::Failed(cause)) => return self.check_refusal(look, call, cause),
        }
        Ok(())
    }

    fn check_trimmed(&mut self, look: &Look, call: Call, first_offset: u64) -> Result<()> {
        let (timeline, known) = (self.timeline(look.shelf), look.seen.point);
        if let Call::Trim(before) = call {
            ensure!(
                first_offset >= before,
                "a trim before {before} left offset {first_offset}"
            );
        }
        if known.generation == 0 || timeline.may_be_deleted(look.seen.since) {
            // The answer does not say which generation it is about.
            return Ok(());
        }
        ensure!(
            first_offset >= known.first_offset,
            "a trim of {:?} at {known:?} gave the first offset {first_offset}",
            look.shelf
        );
        let trimmed = match call {
            Call::Trim(before) => before,
            _ => 0,
        };
        timeline.note_persisted(look, trimmed, trimmed);
        self.check_trim(
            look.shelf,
            Point {
                first_offset,
                ..known
            },
        )
    }

    /// Checks what an error says of the store.
    fn check_refusal(&mut self, look: &Look, call: Call, cause: &Error) -> Result<()> {
        let (timeline, known) = (self.timeline(look.shelf), look.seen.point);
        if matches!(call, Call::Push(_) | Call::Create) {
            timeline.unanswered_pushes -= 1;
        }
        let may_be_another = timeline.may_be_deleted(look.seen.since);
        let may_be_true = match (call, cause.kind(), cause.detail()) {
            (_, ErrorKind::NotFound, _) => return self.observe(look, None),
            (_, ErrorKind::Closed, _) => timeline.closes.may_be_closed(),
            (_, _, Some(Detail::Generation(generation))) => generation >= known.generation,
            (_, _, Some(Detail::Count(count))) => count >= known.count || may_be_another,
            (Call::Trim(before), ErrorKind::InvalidInput, _) => {
                before > known.count || may_be_another
            }
            (_, ErrorKind::InvalidInput | ErrorKind::TooLarge, _) => false,
            _ => true,
        };
        ensure!(
            may_be_true,
            "{call:?} of {:?} at {known:?} was told: {cause}",
            look.shelf
        );
        Ok(())
    }

    /// Checks what the refusal of a read says of the store.
    pub fn check_read_refusal(&mut self, look: &Look, cause: &Error) -> Result<()> {
        let known = look.seen.point;
        let is_known =
            known.generation > 0 && !self.timeline(look.shelf).may_be_deleted(look.seen.since);
        match (cause.kind(), cause.detail()) {
            (ErrorKind::NotFound, _) => self.observe(look, None),
            (_, Some(Detail::FirstOffset(first_offset))) if is_known => self.observe(
                look,
                Some(Point {
                    first_offset,
                    ..known
                }),
            ),
            _ => Ok(()),
        }
    }

    /// Checks that a delete or a trim can explain why a read broke off before `offset`.
    pub fn check_broken_read(&mut self, look: &Look, generation: u64, offset: u64) -> Result<()> {
        if self.timeline(look.shelf).may_be_deleted(look.began) {
            return Ok(());
        }
        let first_offset = offset + 1;
        self.check_trim(
            look.shelf,
            Point {
                generation,
                first_offset,
                count: first_offset,
            },
        )
    }

    /// Ends a push that was stored, now or, if it is `repeated`, by an earlier try.
    pub fn acknowledge(
        &mut self,
        begun: &Begun,
        (generation, offset): (u64, u64),
        repeated: bool,
    ) -> Result<()> {
        self.timeline(begun.look.shelf).unanswered_pushes -= 1;
        if let Call::Push(payload) = begun.call {
            self.place(&begun.look, Some(generation), offset, payload)?;
        }
        if repeated {
            return Ok(());
        }
        let now = self.tick();
        let timeline = self.timeline(begun.look.shelf);
        timeline.closes.check_open(&begun.look, generation)?;
        if let Call::Push(_) = begun.call {
            (timeline.expiry).note_push(generation, (begun.look.began, begun.at), now);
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

    /// Checks `records`, which must begin what is left of their read, and gives their pushes.
    pub fn check_records<'a>(
        &mut self,
        look: &Look,
        generation: Option<u64>,
        rest: &mut OffsetRange,
        records: impl Iterator<Item = (Offset, &'a [u8])>,
    ) -> Result<Vec<Payload>> {
        let check = |(offset, record): (Offset, &[u8])| {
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
        records.map(check).collect()
    }
}
