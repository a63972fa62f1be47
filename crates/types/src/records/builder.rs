//! Collects records one at a time, checking each and noting its field names.

use std::ops::Range;

use super::{
    BadRecord, Problem, Records,
    scan::{self, Member, Scanned, Shape},
};
use crate::{Error, ErrorKind, FieldSet, limits::MAX_RECORD_BYTES};

/// Builds [`Records`] from input that arrives in pieces.
#[derive(Debug, Default)]
pub struct RecordsBuilder {
    lines: Vec<u8>,
    count: u64,
    fields: FieldSet,
    /// The last record's [`Shape`] in `lines`. Most records repeat it, and skip the set.
    lead_ins: Vec<Range<usize>>,
    out_of_shape: Vec<Member>,
}

impl RecordsBuilder {
    /// A builder with no records.
    pub fn new() -> Self {
        Self::default()
    }

    /// A builder with room for `bytes` of JSON Lines.
    pub fn with_capacity(bytes: usize) -> Self {
        Self {
            lines: Vec::with_capacity(bytes),
            out_of_shape: Vec::with_capacity(16),
            ..Self::default()
        }
    }

    /// Adds the record that `input` begins with, and gives its length in `input`.
    ///
    /// The record is kept byte for byte, unless it spans lines: then it loses the white space
    /// between its tokens.
    ///
    /// # Errors
    ///
    /// Says what is wrong, and where. The builder is then as it was.
    pub fn push_first(&mut self, input: &[u8]) -> Result<usize, BadRecord> {
        let scanned = self.scan(input)?;
        Ok(self.keep(input, &scanned))
    }

    /// Like [`push_first`](Self::push_first), for input that is to be one record and no more.
    ///
    /// # Errors
    ///
    /// `InvalidInput` unless `input` is exactly one record, and `TooLarge` past a limit.
    pub fn push_only(&mut self, input: &[u8]) -> crate::Result<()> {
        let input = input.trim_ascii();
        let scanned = self.scan(input).map_err(|bad| bad.locate(input))?;
        if scanned.len < input.len() {
            let message = "more text follows the record; send one JSON object at a time";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.keep(input, &scanned);
        Ok(())
    }

    #[inline]
    fn scan(&mut self, input: &[u8]) -> Result<Scanned, BadRecord> {
        let allowed = &input[..input.len().min(MAX_RECORD_BYTES)];
        let shape = Shape {
            text: &self.lines,
            lead_ins: &self.lead_ins,
        };
        self.out_of_shape.clear();
        scan::object(allowed, &shape, &mut self.out_of_shape).map_err(|bad| {
            let at_limit = bad.problem == Problem::Incomplete && allowed.len() == MAX_RECORD_BYTES;
            if at_limit {
                BadRecord::new(0, Problem::TooLong)
            } else {
                bad
            }
        })
    }

    /// Adds the record that was scanned last, and gives its length in `input`.
    #[inline]
    fn keep(&mut self, input: &[u8], scanned: &Scanned) -> usize {
        let record = &input[..scanned.len];
        if !self.out_of_shape.is_empty() {
            note_fields(&mut self.fields, record, &self.out_of_shape);
        }
        self.lead_ins.truncate(scanned.in_shape);
        if scanned.spans_lines {
            scan::copy_compact(record, &mut self.lines);
        } else {
            let start = self.lines.len();
            let place =
                |Member { lead_in, .. }: &Member| start + lead_in.start..start + lead_in.end;
            self.lead_ins.extend(self.out_of_shape.iter().map(place));
            self.lines.extend_from_slice(record);
        }
        self.lines.push(b'\n');
        self.count += 1;
        scanned.len
    }

    /// Adds the record `{"line":text}`, which needs no check.
    ///
    /// # Errors
    ///
    /// The record would be past the limit. The builder is then as it was.
    pub fn push_line(&mut self, text: &str) -> Result<(), Problem> {
        let start = self.lines.len();
        self.lines.extend_from_slice(br#"{"line":"#);
        // Neither a string nor a vector can fail this.
        serde_json::to_writer(&mut self.lines, text).ok();
        self.lines.push(b'}');
        if self.lines.len() - start > MAX_RECORD_BYTES {
            self.lines.truncate(start);
            return Err(Problem::TooLong);
        }
        self.lines.push(b'\n');
        self.count += 1;
        self.fields.insert("line");
        Ok(())
    }

    /// The record that `input` is, if it has the very members of this builder's only record.
    pub(super) fn sibling(&mut self, input: &[u8]) -> Option<Records> {
        // A record that spanned lines has left no shape.
        if self.lead_ins.is_empty() {
            return None;
        }
        let scanned = self.scan(input).ok()?;
        let is_alike = scanned.in_shape == self.lead_ins.len() && self.out_of_shape.is_empty();
        (is_alike && scanned.len == input.len() && !scanned.spans_lines).then(|| Records {
            lines: [input, b"\n"].concat().into(),
            count: 1,
            fields: self.fields.clone(),
        })
    }

    /// A copy of the records so far.
    pub(super) fn to_records(&self) -> Records {
        Records {
            lines: self.lines.clone().into(),
            count: self.count,
            fields: self.fields.clone(),
        }
    }

    /// Adds records that were checked before.
    pub fn append(&mut self, later: Records) {
        if self.lines.is_empty() && self.lines.capacity() < later.lines.len() {
            self.lines = later.lines.into();
        } else {
            self.lines.extend_from_slice(&later.lines);
        }
        self.count += later.count;
        self.fields.merge(&later.fields);
    }

    /// The number of records so far.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The size of the records so far, as JSON Lines.
    pub fn size(&self) -> usize {
        self.lines.len()
    }

    /// The records.
    pub fn finish(self) -> Records {
        Records {
            lines: self.lines.into(),
            count: self.count,
            fields: self.fields,
        }
    }
}

fn note_fields(fields: &mut FieldSet, record: &[u8], members: &[Member]) {
    let (Some(first), Some(last)) = (members.first(), members.last()) else {
        return;
    };
    let start = first.key.start;
    // The scan has checked the encoding, so this only makes text of the bytes.
    let Ok(text) = simdutf8::basic::from_utf8(&record[start..last.key.end]) else {
        return;
    };
    let has_escapes = text.contains('\\');
    for Member { key, .. } in members {
        let quoted = &text[key.start - start..key.end - start];
        let is_escaped = has_escapes && quoted.contains('\\');
        match is_escaped.then(|| serde_json::from_str::<String>(quoted)) {
            Some(Ok(name)) => fields.insert(&name),
            // Half a surrogate pair is valid JSON but no text, so such a name is listed as typed.
            Some(Err(_)) | None => fields.insert(&quoted[1..quoted.len() - 1]),
        }
    }
}
