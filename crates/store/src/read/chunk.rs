//! A piece of a read.

use std::{slice, sync::Arc};

use bucketlog_types::{Offset, OffsetRange};
use bytes::Bytes;

use crate::Reservation;

/// Records as JSON Lines: one or more, and consecutive, unless the read is a search.
///
/// A read with a [filter](crate::ReadOptions::filter) or a [time](crate::ReadOptions::since) is a
/// search. Its chunk holds the matches in a range. It may hold none, and then only tells how far the
/// search has come.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    range: OffsetRange,
    lines: Bytes,
    /// `None` if they are all of `range`.
    runs: Option<Arc<[OffsetRange]>>,
    is_descending: bool,
}

impl Chunk {
    /// The part of `lines`, which are the records of `held`, that is `wanted`.
    pub(super) fn cut(lines: Bytes, held: OffsetRange, wanted: OffsetRange) -> Self {
        let range = held.intersect(wanted);
        let skipped = (range.start - held.start)
            .checked_sub(1)
            .and_then(|n| memchr::memchr_iter(b'\n', &lines).nth(n as usize));
        let last = memchr::memrchr_iter(b'\n', &lines).nth((held.end - range.end) as usize);
        let [start, end] = [skipped, last].map(|newline| newline.map_or(0, |at| at + 1));
        Self {
            range,
            lines: lines.slice(start.min(end)..end),
            runs: None,
            is_descending: false,
        }
    }

    /// The records of `runs`, which are all that a read wants of `range`.
    pub(super) fn picked(
        range: OffsetRange,
        lines: Bytes,
        runs: Vec<OffsetRange>,
        is_descending: bool,
    ) -> Self {
        Self {
            range,
            lines,
            runs: Some(runs.into()),
            is_descending,
        }
    }

    /// Tells only that the read has come to `place`.
    pub(super) fn at(place: Offset, is_descending: bool) -> Self {
        let range = OffsetRange::new(place, place);
        Self::picked(range, Bytes::new(), Vec::new(), is_descending)
    }

    /// The offsets that it accounts for: those of its records, and in a search those that did not match.
    pub fn range(&self) -> OffsetRange {
        self.range
    }

    /// Where the read goes on after it: the [offset](crate::ReadOptions::offset) to resume at, or if
    /// it is descending the one to resume [before](crate::ReadOptions::before).
    pub fn next_offset(&self) -> Offset {
        if self.is_descending {
            self.range.start
        } else {
            self.range.end
        }
    }

    /// The offsets of its records, as runs of consecutive ones, in the order of its lines.
    pub fn runs(&self) -> &[OffsetRange] {
        (self.runs.as_deref()).unwrap_or(slice::from_ref(&self.range))
    }

    /// The records, each with its newline.
    pub fn lines(&self) -> &Bytes {
        &self.lines
    }

    /// Each record, without its newline, and its offset.
    pub fn records(&self) -> impl Iterator<Item = (Offset, &[u8])> {
        let mut start = 0;
        let offsets = (self.runs().iter())
            .flat_map(|run| (0..run.count()).map(|index| self.offset_in(*run, index)));
        offsets
            .zip(memchr::memchr_iter(b'\n', &self.lines))
            .map(move |(offset, newline)| {
                let start = std::mem::replace(&mut start, newline + 1);
                (offset, &self.lines[start..newline])
            })
    }

    fn offset_in(&self, run: OffsetRange, index: u64) -> Offset {
        if self.is_descending {
            Offset::new(run.end.get() - 1 - index)
        } else {
            run.start + index
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.runs().iter().map(|run| run.count()).sum()
    }

    /// Has it account for all from `place` on, where the read stood before it.
    pub(super) fn stretched_from(mut self, place: Offset) -> Self {
        self.runs = Some(self.runs.take().unwrap_or_else(|| [self.range].into()));
        if self.is_descending {
            self.range.end = place;
        } else {
            self.range.start = place;
        }
        self
    }

    /// Ends it with its record number `count`, from 1, if it has that many.
    pub(super) fn limited_to(self, count: u64) -> Self {
        let last = count.checked_sub(1).and_then(|n| usize::try_from(n).ok());
        let Some((last, (offset, _))) = last.and_then(|n| Some((n, self.records().nth(n)?))) else {
            return self;
        };
        let range = if self.is_descending {
            OffsetRange::new(offset, self.range.end)
        } else {
            OffsetRange::new(self.range.start, offset + 1)
        };
        let runs = self.runs().iter().map(|run| run.intersect(range));
        let runs = runs.filter(|run| !run.is_empty()).collect();
        let newline = memchr::memchr_iter(b'\n', &self.lines).nth(last);
        let lines = self.lines.slice(..newline.map_or(0, |at| at + 1));
        Self::picked(range, lines, runs, self.is_descending)
    }

    /// The memory that it takes.
    pub(super) fn bytes(&self) -> u64 {
        (self.lines.len() + self.runs.as_deref().map_or(0, size_of_val)) as u64
    }

    /// Has `reservation` last as long as its lines.
    pub(super) fn counted_by(mut self, reservation: Reservation) -> Self {
        self.lines = reservation.attach_whole(self.lines);
        self
    }
}
