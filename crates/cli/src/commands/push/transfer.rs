//! Pushes pieces one after another, and knows exactly how far it came.

use std::time::Duration;

use bucketlog::{Error, ErrorKind, Offset, Records, StoreName};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::input::{Feed, Item, LeftOut};
use crate::{
    backend::{Backend, Expected, PushPiece},
    failure::Failure,
    terminal::counted,
};

/// After a signal, a pipe is read until it has been quiet for this long,
const QUIET: Duration = Duration::from_millis(250);
/// or until this is over, if its writer goes on.
const LAST_CALL: Duration = Duration::from_secs(2);

/// Why a transfer ended before its input did.
pub enum Stop {
    Input(Error),
    Push { cause: Error, records: u64 },
    Signal,
}

pub struct Transfer<'a> {
    backend: &'a dyn Backend,
    store: &'a StoreName,
    /// What the next piece expects.
    expected: Expected,
    first_offset: Option<Offset>,
    count: u64,
}

impl<'a> Transfer<'a> {
    pub fn new(
        backend: &'a dyn Backend,
        store: &'a StoreName,
        expected_offset: Option<Offset>,
    ) -> Self {
        let expected = Expected {
            offset: expected_offset,
            generation: None,
        };
        Self {
            backend,
            store,
            expected,
            first_offset: None,
            count: 0,
        }
    }

    /// Where the first record went.
    pub fn offset(&self) -> Offset {
        self.first_offset.unwrap_or_default()
    }

    /// How many records are acknowledged.
    pub fn count(&self) -> u64 {
        self.count
    }

    pub async fn run(
        &mut self,
        mut feed: Feed,
        interrupt: &CancellationToken,
    ) -> Result<LeftOut, Stop> {
        let ended = self.push_all(&mut feed, interrupt).await;
        feed.bar.finish_and_clear();
        ended
    }

    async fn push_all(
        &mut self,
        feed: &mut Feed,
        interrupt: &CancellationToken,
    ) -> Result<LeftOut, Stop> {
        loop {
            // A signal is heard only between pushes, so that the outcome of each is known.
            let item = interrupt.run_until_cancelled(feed.items.recv()).await;
            let Some(item) = item else {
                if !feed.repeatable {
                    self.push_what_has_arrived(feed).await?;
                }
                return Err(Stop::Signal);
            };
            let lost = || {
                Err(Error::new(
                    ErrorKind::Unavailable,
                    "reading the input ended early",
                ))
            };
            match item.unwrap_or_else(lost).map_err(Stop::Input)? {
                Item::PushPiece(piece) => self.push(piece).await?,
                // Ctrl-C also ends the pipe's writer, so this may not be the end of its work.
                Item::End(_) if interrupt.is_cancelled() && !feed.repeatable => {
                    return Err(Stop::Signal);
                }
                Item::End(left_out) => {
                    if self.first_offset.is_none() {
                        self.push(Records::default().into()).await?;
                    }
                    return Ok(left_out);
                }
            }
        }
    }

    /// What was taken from a pipe is nowhere else.
    async fn push_what_has_arrived(&mut self, feed: &mut Feed) -> Result<(), Stop> {
        let end = Instant::now() + LAST_CALL;
        while Instant::now() < end
            && let Ok(Some(Ok(Item::PushPiece(piece)))) = timeout(QUIET, feed.items.recv()).await
        {
            self.push(piece).await?;
        }
        Ok(())
    }

    async fn push(&mut self, piece: PushPiece) -> Result<(), Stop> {
        let count = piece.records.count();
        let pushed = self.backend.push(self.store, piece, self.expected).await;
        let receipt = pushed.map_err(|cause| Stop::Push {
            cause,
            records: count,
        })?;
        self.first_offset.get_or_insert(receipt.offset);
        self.count += count;
        self.expected = Expected {
            offset: self.expected.offset.map(|offset| offset + count),
            // Were the store deleted midway, the records that are counted as in would be gone.
            generation: Some(receipt.generation),
        };
        Ok(())
    }

    /// The one line that says what stopped it, what went in and how to go on. `skip` is this run's.
    pub fn explain(&self, stop: Stop, skip: u64) -> Failure {
        let (went_in, next) = (
            counted(self.count, "record"),
            skip.saturating_add(self.count),
        );
        let cause = match stop {
            Stop::Push { cause, records } if cause.kind() == ErrorKind::OutcomeUnknown => {
                return Failure::Failed(format!(
                    "{cause}; {went_in} went in, and the next {records} are all in or all out, which is unknown: \
                     look with `bucketlog read {} --last 1`, and go on with --skip {} if they are in, or --skip {next} if not",
                    self.store,
                    next.saturating_add(records)
                ));
            }
            Stop::Input(cause) | Stop::Push { cause, .. } => cause.to_string(),
            Stop::Signal => "stopped by a signal".to_owned(),
        };
        if self.count == 0 {
            return Failure::Failed(format!("{cause}; {went_in} went in"));
        }
        let expect = self
            .expected
            .offset
            .map(|offset| format!(" --expect-offset {offset}"));
        Failure::Failed(format!(
            "{cause}; {went_in} went in, and --skip {next}{} goes on from there",
            expect.unwrap_or_default()
        ))
    }
}
