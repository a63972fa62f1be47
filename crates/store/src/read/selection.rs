//! Makes a chunk of blocks, wherever they came from: which of their records, in what order and form.

use std::ops::Range;

use bucketlog_types::{OffsetRange, Result};

use super::{
    Chunk,
    envelope::{EnvelopeWriter, MAX_ADDED_BYTES},
};
use crate::{Filter, object::PushTimes, timeline::Period};

/// What a read wants of the records in its range. By default, all of them as they are.
#[derive(Debug, Clone, Default)]
pub(crate) struct Selection {
    pub filter: Filter,
    pub period: Period,
    pub is_descending: bool,
    pub has_envelopes: bool,
}

/// A block that is yet to be decompressed.
pub(super) struct Packed<B> {
    pub records: OffsetRange,
    pub block: B,
}

impl Selection {
    /// Whether it may leave records out.
    pub fn is_search(&self) -> bool {
        !(self.filter.is_empty() && self.period.is_all_time())
    }

    pub fn is_plain(&self) -> bool {
        !(self.is_search() || self.is_descending || self.has_envelopes)
    }

    pub fn needs_times(&self) -> bool {
        self.has_envelopes || !self.period.is_all_time()
    }

    /// The most memory that [`chunk`](Self::chunk) takes for so many records of this size.
    pub(super) fn cost(&self, records: u64, plain_bytes: u64) -> u64 {
        if self.is_plain() {
            return plain_bytes;
        }
        let lists = (2 * size_of::<OffsetRange>() + size_of::<Match>()) as u64;
        plain_bytes + self.output_bytes(records, plain_bytes) + records * lists
    }

    fn output_bytes(&self, records: u64, plain_bytes: u64) -> u64 {
        plain_bytes + u64::from(self.has_envelopes) * records * MAX_ADDED_BYTES
    }

    /// The chunk for the `wanted` part of `blocks`, which are consecutive and hold about `plain_bytes`.
    /// `unpack` adds a block's records to a vector. `times` may be empty unless they are [needed](Self::needs_times).
    pub(super) fn chunk<B>(
        &self,
        mut blocks: Vec<Packed<B>>,
        plain_bytes: u64,
        times: &PushTimes,
        wanted: OffsetRange,
        mut unpack: impl FnMut(B, &mut Vec<u8>) -> Result<()>,
    ) -> Result<Chunk> {
        let held = match (blocks.first(), blocks.last()) {
            (Some(first), Some(last)) => OffsetRange::new(first.records.start, last.records.end),
            _ => OffsetRange::starting_at(wanted.start, 0),
        };
        if self.is_plain() {
            let mut lines = Vec::with_capacity(plain_bytes as usize);
            (blocks.into_iter()).try_for_each(|packed| unpack(packed.block, &mut lines))?;
            return Ok(Chunk::cut(lines.into(), held, wanted));
        }
        if self.is_descending {
            blocks.reverse();
        }
        let (mut lines, mut matches) = (Vec::new(), Vec::<Match>::new());
        let (mut out, mut runs, mut writer) = (Vec::new(), Vec::new(), EnvelopeWriter::default());
        // A block at a time, so that its records are searched while they are in the processor's cache.
        for Packed { records, block } in blocks {
            if self
                .part_in_period(times, records.intersect(wanted))
                .is_none()
            {
                continue;
            }
            lines.clear();
            unpack(block, &mut lines)?;
            (self.filter).each_match(&lines, |number, place| matches.push((number, place)));
            if self.is_descending {
                matches.reverse();
            }
            for (number, place) in matches.drain(..) {
                let record = OffsetRange::starting_at(records.start + number, 1);
                let time = times.of(record.start);
                if !(wanted.overlaps(record) && self.period.holds(time)) {
                    continue;
                }
                if runs.is_empty() {
                    out.reserve_exact(
                        self.output_bytes(held.count().min(plain_bytes), plain_bytes) as usize,
                    );
                }
                add_to_runs(&mut runs, record);
                if self.has_envelopes {
                    writer.write(&mut out, record.start, time, &lines[place]);
                } else {
                    out.extend_from_slice(&lines[place]);
                }
            }
        }
        out.shrink_to_fit();
        let range = held.intersect(wanted);
        Ok(Chunk::picked(range, out.into(), runs, self.is_descending))
    }

    /// The part of `range` from its first record of the period to its last.
    pub(super) fn part_in_period(
        &self,
        times: &PushTimes,
        range: OffsetRange,
    ) -> Option<OffsetRange> {
        if self.period.is_all_time() {
            return Some(range);
        }
        let runs = times
            .runs_in(range)
            .filter(|(_, time)| self.period.holds(*time));
        (runs.map(|(run, _)| run)).reduce(|first, last| OffsetRange::new(first.start, last.end))
    }
}

/// A record's number in its block, and its bytes there.
type Match = (u64, Range<usize>);

fn add_to_runs(runs: &mut Vec<OffsetRange>, record: OffsetRange) {
    match runs.last_mut() {
        Some(run) if run.end == record.start => run.end = record.end,
        Some(run) if run.start == record.end => run.start = record.start,
        _ => runs.push(record),
    }
}
