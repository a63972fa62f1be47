//! Copying the whole batches of surveyed segments into a new one.

use std::sync::Arc;

use super::survey::{Span, Survey};
use crate::{
    Access, Result, Seq,
    segmented::{
        copier::Copier,
        directory::{Directory, segment_name},
        reader::{Located, SegmentReader},
    },
};

/// Copies in order of number. Segments overlap where a compaction was cut short and the manifest
/// is lost; an entry that several of them hold is copied once.
pub fn copy(directory: &Directory, surveys: &[Survey], copier: &mut Copier) -> Result<()> {
    let mut sources = Vec::new();
    for survey in surveys {
        let file = Arc::new(directory.open(&segment_name(survey.id), Access::Read)?);
        let mut source = Source {
            reader: SegmentReader::new(Arc::clone(&file), survey.id, file.size()?),
            spans: survey.spans.iter(),
            left_in_span: 0,
            head: None,
        };
        source.advance()?;
        sources.push(source);
    }
    let mut last = Seq::default();
    loop {
        let heads = sources
            .iter_mut()
            .filter_map(|source| Some((source.head?, source)));
        let Some((head, source)) = heads.min_by_key(|(head, _)| head.seq) else {
            return Ok(());
        };
        if head.seq > last {
            copier.push(source.reader.lend(head))?;
            last = head.seq;
        }
        source.advance()?;
    }
}

struct Source<'a> {
    reader: SegmentReader,
    spans: std::slice::Iter<'a, Span>,
    left_in_span: u64,
    head: Option<Located>,
}

impl Source<'_> {
    fn advance(&mut self) -> Result<()> {
        while self.left_in_span == 0 {
            let Some(span) = self.spans.next() else {
                self.head = None;
                return Ok(());
            };
            self.reader.seek(span.bytes.start);
            self.left_in_span = span.entries;
        }
        self.left_in_span -= 1;
        self.head = self.reader.next_entry()?;
        Ok(())
    }
}
