//! Reading across segments, as they were when the read began.

use std::ops::RangeInclusive;

use super::{
    outline::Points,
    reader::{Located, SegmentReader},
    segment::Segment,
};
use crate::{Cursor, Entry, Result, Seq, Visitor};

/// A cursor over some segments. It gives up each as it leaves it, so that compaction can free it.
pub struct Scan {
    waiting: std::vec::IntoIter<Segment>,
    current: Option<Current>,
    /// Entries below this are passed over.
    from: Seq,
    to: Seq,
    must_seek: bool,
}

struct Current {
    segment: Segment,
    reader: SegmentReader,
    points: Option<Points>,
}

impl Current {
    /// Skips ahead to the last indexed frame that begins at `seq` or before.
    fn seek(&mut self, seq: Seq) -> Result<()> {
        if seq <= self.segment.extent.first {
            return Ok(());
        }
        let points = match &self.points {
            Some(points) => points,
            None => self.points.insert(self.segment.points()?),
        };
        let points = points.lock();
        if let Some(point) = points[..points.partition_point(|point| point.seq <= seq)].last()
            && point.position >= self.reader.position()
        {
            self.reader.seek(point.position);
        }
        Ok(())
    }
}

impl Scan {
    pub fn new(segments: Vec<Segment>, range: RangeInclusive<Seq>) -> Self {
        Self {
            waiting: segments.into_iter(),
            current: None,
            from: *range.start(),
            to: *range.end(),
            must_seek: true,
        }
    }

    /// The next entry, with the bytes that it takes up in its frame.
    #[inline]
    pub fn next_sized(&mut self) -> Result<Option<(Entry<'_>, usize)>> {
        Ok(self
            .advance()?
            .and_then(|at| Some((self.lend(at)?, at.bytes))))
    }

    /// Visits the entries that are numbered `seqs`, which rise.
    pub fn visit_each(mut self, mut seqs: &[Seq], visit: &mut Visitor<'_>) -> Result<()> {
        while let Some(&wanted) = seqs.first() {
            if wanted > self.from {
                (self.from, self.must_seek) = (wanted, true);
            }
            let Some(entry) = self.next_entry()? else {
                break;
            };
            let passed = seqs.iter().take_while(|&&seq| seq <= entry.seq).count();
            if seqs[..passed].last() == Some(&entry.seq) && visit(entry).is_break() {
                break;
            }
            seqs = &seqs[passed..];
        }
        Ok(())
    }

    /// Always in line: returning its result through memory took as long as decoding the entry.
    #[inline(always)]
    fn advance(&mut self) -> Result<Option<Located>> {
        while self.from <= self.to {
            if self.must_seek {
                self.seek()?;
            }
            let Some(current) = &mut self.current else {
                break;
            };
            match current.reader.next_entry()? {
                Some(entry) if entry.seq < self.from => {}
                Some(entry) => {
                    self.from = entry.seq.next();
                    return Ok((entry.seq <= self.to).then_some(entry));
                }
                None => (self.current, self.must_seek) = (None, true),
            }
        }
        Ok(None)
    }

    /// Moves to the segment that has `from`, and near it. After an error it can be tried again.
    #[cold]
    fn seek(&mut self) -> Result<()> {
        let from = self.from;
        self.current
            .take_if(|current| current.segment.extent.last < from);
        while self.current.is_none()
            && let Some(segment) = self.waiting.as_slice().first()
        {
            if segment.extent.last >= from {
                self.current = Some(Current {
                    reader: segment.reader()?,
                    segment: segment.clone(),
                    points: None,
                });
            }
            self.waiting.next();
        }
        if let Some(current) = &mut self.current {
            current.seek(from)?;
        }
        self.must_seek = false;
        Ok(())
    }

    #[inline]
    fn lend(&self, entry: Located) -> Option<Entry<'_>> {
        Some(self.current.as_ref()?.reader.lend(entry))
    }
}

impl Cursor for Scan {
    #[inline]
    fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        Ok(self.advance()?.and_then(|entry| self.lend(entry)))
    }
}
