//! Records as a read gives them.

use bucketlog_types::{Error, ErrorKind, Offset, OffsetRange, Result, Timestamp};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, de};

/// The records that arrived together. A search that has only moved on gives an empty one.
#[derive(Debug, Clone)]
pub struct Chunk {
    lines: Bytes,
    runs: Vec<OffsetRange>,
    /// How many of `runs` were taken record by record.
    runs_taken: usize,
    next: Offset,
}

impl Chunk {
    pub(super) fn new(lines: Bytes, runs: Vec<OffsetRange>, next: Offset) -> Self {
        Self {
            lines,
            runs,
            runs_taken: 0,
            next,
        }
    }

    /// The records as JSON Lines.
    pub fn lines(&self) -> &Bytes {
        &self.lines
    }

    /// Their offsets, as runs of consecutive ones, in the order of the lines.
    pub fn runs(&self) -> &[OffsetRange] {
        &self.runs[self.runs_taken..]
    }

    /// Where the read stands after it. All before this offset is given or passed over, or in a
    /// descending read all from it on.
    pub fn next_offset(&self) -> Offset {
        self.next
    }

    /// Each record with its offset.
    pub fn records(&self) -> impl Iterator<Item = Record> + use<> {
        let mut rest = self.clone();
        std::iter::from_fn(move || rest.take_first())
    }

    pub(super) fn take_first(&mut self) -> Option<Record> {
        let run = self.runs.get_mut(self.runs_taken)?;
        let newline = memchr::memchr(b'\n', &self.lines)?;
        let mut json = self.lines.split_to(newline + 1);
        json.truncate(newline);
        let offset = run.start;
        run.start += 1;
        self.runs_taken += usize::from(run.is_empty());
        Some(Record { offset, json })
    }
}

/// One record.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// Its place in the store.
    pub offset: Offset,
    /// Its text, without a newline.
    pub json: Bytes,
}

impl Record {
    /// The record as a value.
    ///
    /// # Errors
    ///
    /// `InvalidInput`, with its offset, if it is no `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_slice(&self.json).map_err(|cause| {
            let message = format!(
                "the record at offset {} does not fit the type: {cause}",
                self.offset
            );
            Error::new(ErrorKind::InvalidInput, message)
        })
    }
}

/// What to parse the records of a read with [`envelope`](crate::ReadOptions::envelope) as.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Envelope<T> {
    /// The record's place in the store.
    pub offset: Offset,
    /// When it was pushed.
    #[serde(deserialize_with = "rfc_3339")]
    pub time: Timestamp,
    /// The record.
    pub record: T,
}

fn rfc_3339<'de, D: Deserializer<'de>>(from: D) -> Result<Timestamp, D::Error> {
    let time: jiff::Timestamp = String::deserialize(from)?
        .parse()
        .map_err(de::Error::custom)?;
    let millis = u64::try_from(time.as_millisecond()).map_err(de::Error::custom)?;
    Ok(Timestamp::from_millis(millis))
}
