//! Reading a segment that may be damaged, to find the whole batches in it.

use std::{
    ops::{Range, RangeInclusive},
    sync::Arc,
};

use super::Damage;
use crate::{
    Access, Error, ErrorKind, Result, Seq,
    format::{
        Flaw,
        frame::for_each_entry,
        segment::{Extent, HEADER_LEN},
    },
    segmented::{
        directory::{Directory, segment_name},
        outline::Outline,
        reader::SegmentReader,
        recovery::{CUT, torn_tail},
        segment::{NOT_AS_LISTED, check_header},
    },
};

/// What is known of a segment before it is read.
pub struct Expected {
    pub id: u64,
    /// How the manifest lists it, if it is sealed.
    pub sealed: Option<Extent>,
    pub min_len: u64,
    pub seqs: RangeInclusive<Seq>,
}

/// Whole batches that follow each other in a file.
pub struct Span {
    pub bytes: Range<u64>,
    pub first: Seq,
    pub last: Seq,
    pub entries: u64,
}

pub struct Survey {
    pub id: u64,
    pub spans: Vec<Span>,
    pub damage: Vec<Damage>,
    /// The highest number in any intact frame, even of a batch that is not whole.
    pub highest: Seq,
    /// How to list the file, if it can stay as it is.
    pub sound: Option<Extent>,
}

/// Sorts damage, which a survey notes, from other failures, which end it.
pub fn damage_in<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
        other => Ok(other),
    }
}

impl Survey {
    pub fn take(directory: &Directory, expected: &Expected) -> Result<Self> {
        let mut survey = Self {
            id: expected.id,
            spans: Vec::new(),
            damage: Vec::new(),
            highest: Seq::default(),
            sound: None,
        };
        let (lowest, highest) = expected.seqs.clone().into_inner();
        let file = match damage_in(directory.open(&segment_name(expected.id), Access::Read))? {
            Ok(file) => Arc::new(file),
            Err(error) => {
                survey.note(error, 0..expected.min_len, lowest, highest);
                return Ok(survey);
            }
        };
        if let Err(error) = damage_in(check_header(&file, expected.id))? {
            survey.damage.push(Damage::without_entries(error));
        }
        let size = file.size()?;
        let reader = SegmentReader::new(Arc::clone(&file), expected.id, size);
        let (extent, cause) = survey.read_batches(reader, lowest, &file.path)?;

        let end = survey.end();
        let has_tail = match expected.sealed {
            Some(_) => end < size,
            None => torn_tail(&file, end..size)?.is_some(),
        };
        if has_tail || end < expected.min_len {
            let error = cause.unwrap_or_else(|| CUT.at(&file.path, size));
            survey.note(error, end..size.max(expected.min_len), lowest, highest);
        } else if survey.damage.is_empty() && expected.sealed.is_some_and(|listed| listed != extent)
        {
            survey.spans.clear();
            survey.note(NOT_AS_LISTED.at(&file.path, 0), 0..size, lowest, highest);
        }
        survey.sound = (survey.damage.is_empty() && end == size).then_some(extent);
        Ok(survey)
    }

    /// Returns what the intact frames add up to, and the first error after the last whole batch.
    fn read_batches(
        &mut self,
        mut reader: SegmentReader,
        lowest: Seq,
        path: &std::path::Path,
    ) -> Result<(Extent, Option<Error>)> {
        let (mut outline, mut batch, mut cause) = (Outline::new(self.id), None, None);
        loop {
            let start = reader.position();
            let header = match damage_in(reader.next_frame())? {
                Ok(Some(header)) => header,
                Ok(None) => break,
                Err(error) => {
                    (cause, batch) = (cause.or(Some(error)), None);
                    reader.seek(start + 1);
                    if reader.find_header()?.is_none() {
                        break;
                    }
                    continue;
                }
            };
            let entries_before = outline.extent.entries;
            if let Err(error) = reader.add_frame_to(&mut outline) {
                (cause, batch) = (cause.or(Some(error)), None);
                continue;
            }
            if header.begins_batch() {
                let mut first = Seq::MAX;
                let _ = for_each_entry(reader.frame(), 0, |entry, _| first = first.min(entry.seq));
                batch = Some((start, first, entries_before));
            }
            if let Some((start, first, entries_before)) = batch.take_if(|_| header.ends_batch()) {
                if start > self.end() {
                    let unfinished = || Flaw::Damaged("a batch has no end").at(path, self.end());
                    let error = cause.take().unwrap_or_else(unfinished);
                    self.note(error, self.end()..start, lowest, first.previous());
                }
                self.add(Span {
                    bytes: start..reader.position(),
                    first,
                    last: outline.extent.last,
                    entries: outline.extent.entries - entries_before,
                });
            }
        }
        self.highest = outline.extent.last;
        Ok((outline.extent, cause))
    }

    fn add(&mut self, batch: Span) {
        match self.spans.last_mut() {
            Some(span) if span.bytes.end == batch.bytes.start => {
                (span.bytes.end, span.last) = (batch.bytes.end, batch.last);
                span.entries += batch.entries;
            }
            _ => self.spans.push(batch),
        }
    }

    /// Notes that `bytes`, which follow the spans so far, are given up.
    fn note(&mut self, error: Error, bytes: Range<u64>, lowest: Seq, highest: Seq) {
        let lowest = self.spans.last().map_or(lowest, |span| span.last.next());
        self.damage.push(Damage {
            error,
            bytes: bytes.end - bytes.start,
            seqs: Some(lowest..=highest).filter(|seqs| !seqs.is_empty()),
        });
    }

    fn end(&self) -> u64 {
        self.spans.last().map_or(HEADER_LEN, |span| span.bytes.end)
    }

    /// The numbers of the first and the last entry that can be saved.
    pub fn seqs(&self) -> Option<(Seq, Seq)> {
        Some((self.spans.first()?.first, self.spans.last()?.last))
    }
}
