//! What is left of a read, so that a broken one neither repeats nor misses a record.

use bucketlog::{Generation, Offset, OffsetRange};
use bucketlog_server::wire::ReadRequest;

use super::Piece;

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
        // Matches that are pushed during an outage must not crowd out the last ones before it.
        request.last_before = request.last.map(|_| count);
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

    /// Tells whether the read has moved. A search for its last matches stands still until it has found them.
    pub fn pass(&mut self, piece: &Piece) -> bool {
        let has_moved = piece.next != self.next;
        if has_moved {
            let records = piece.runs.iter().map(|run| run.count()).sum();
            self.request.advance(piece.next, records);
            self.next = piece.next;
        }
        has_moved
    }
}
