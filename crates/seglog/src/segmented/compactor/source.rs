//! A segment as compaction reads it: by its summary, or entry by entry where it has none.

use std::ops::{ControlFlow, Range};

use crate::{
    Cursor, Entry, Result, Seq,
    format::{
        index::Section,
        summary::{Run, for_each_run, members_of},
    },
    segmented::{open_segment::OpenSegment, scan::Scan, segment::Segment},
};

#[derive(Clone)]
pub struct Source {
    pub segment: Segment,
    /// The encoded runs, if they are not to come from the index. Empty means "read the entries".
    runs: Option<Vec<u8>>,
}

impl Source {
    /// A sealed segment of a log that has dropped all before `start`.
    pub fn sealed(segment: Segment, start: Seq) -> Self {
        // A summary cannot tell which of a run's entries lie before `start`.
        let runs = (segment.extent.first < start).then(Vec::new);
        Self { segment, runs }
    }

    pub fn active(open: &OpenSegment) -> Self {
        Self {
            segment: open.snapshot(),
            runs: Some(open.outline.summary.encode().0),
        }
    }

    fn runs(&self) -> Result<Vec<u8>> {
        let indexed = || self.segment.index(Section::Runs);
        self.runs.clone().map_or_else(indexed, Ok)
    }

    fn scan(&self, seqs: Range<Seq>) -> Scan {
        Scan::new(vec![self.segment.clone()], seqs.start..=seqs.end.previous())
    }

    /// Visits, in order, the runs that begin within `seqs`.
    pub fn for_each_run(&self, seqs: Range<Seq>, mut visit: impl FnMut(&[u8], Run)) -> Result<()> {
        let runs = self.runs()?;
        if runs.is_empty() {
            let mut scan = self.scan(seqs);
            while let Some((entry, bytes)) = scan.next_sized()? {
                visit(entry.key, Run::of(entry, bytes));
            }
            return Ok(());
        }
        let visited = for_each_run(&runs, |key, run| {
            if seqs.contains(&run.first) {
                visit(key, run);
            }
        });
        visited.map_err(|flaw| self.segment.index_error(flaw))
    }

    /// Visits the entries of the runs for which `chosen` is true, and reads little else.
    pub fn for_each_chosen(
        &self,
        chosen: &[bool],
        mut visit: impl FnMut(Entry<'_>) -> Result<()>,
    ) -> Result<()> {
        let (runs, mut scan) = (self.runs()?, self.scan(Seq::FIRST..Seq::MAX));
        if runs.is_empty() {
            for &chosen in chosen {
                if let Some(entry) = scan.next_entry()?.filter(|_| chosen) {
                    visit(entry)?;
                }
            }
            return Ok(());
        }
        let seqs = members_of(&runs, &self.segment.index(Section::Members)?, chosen);
        let seqs = seqs.map_err(|flaw| self.segment.index_error(flaw))?;
        let mut outcome = Ok(());
        scan.visit_each(&seqs, &mut |entry| {
            outcome = visit(entry);
            match outcome {
                Ok(()) => ControlFlow::Continue(()),
                Err(_) => ControlFlow::Break(()),
            }
        })?;
        outcome
    }
}
