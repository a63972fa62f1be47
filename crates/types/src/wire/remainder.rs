//! What is left of a read, so that a broken one neither repeats nor misses a record.

use super::ReadRequest;
use crate::{Generation, Offset, OffsetRange};

/// A read that has begun, and how far it has come.
#[derive(Debug)]
#[non_exhaustive]
pub struct Remainder {
    /// Asks for all that is still to be given, in the same generation.
    pub request: ReadRequest,
    /// Where the read stands.
    pub next: Offset,
}

impl Remainder {
    /// All of a read that has begun on `range`, when its store had `count` records.
    pub fn new(
        request: &ReadRequest,
        generation: Generation,
        range: OffsetRange,
        count: u64,
    ) -> Self {
        let mut request = request.narrowed_to(generation, range);
        // The offset has taken its place.
        request.cursor = None;
        // Matches that are pushed during an outage must not crowd out the last ones before it.
        let counted_from = count.min(request.last_before.unwrap_or(u64::MAX));
        request.last_before = request.last.map(|_| counted_from);
        let next = if request.descends() {
            range.end
        } else {
            range.start
        };
        Self { request, next }
    }

    /// Notes that the read has begun again at `start`, which is further on if it could rule records out.
    pub fn reopened_at(&mut self, start: Offset) {
        if !self.request.descends() {
            self.next = start;
        }
    }

    /// Notes that the records of `runs` were given, and that the read stands at `next`.
    ///
    /// Tells whether it has moved. A search for its last matches stands still until it has found them.
    pub fn pass(&mut self, runs: &[OffsetRange], next: Offset) -> bool {
        let has_moved = next != self.next;
        if has_moved {
            let records = runs.iter().map(|run| run.count()).sum();
            self.request.advance(next, records);
            self.next = next;
        }
        has_moved
    }
}
