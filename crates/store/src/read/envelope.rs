//! A record with its offset and its push time, as a line and as a value.

use bucketlog_types::{Offset, Timestamp};
use serde::{Deserialize, de::DeserializeOwned};

/// A record, with where and when it was stored.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope<T> {
    /// Its offset.
    pub offset: Offset,
    /// When it was pushed, as the clock showed it then.
    pub time: Timestamp,
    /// The record.
    pub record: T,
}

/// The most bytes that an envelope adds to a record.
pub(super) const MAX_ADDED_BYTES: u64 = 80;

impl<T: DeserializeOwned> Envelope<T> {
    /// Reads a line that an [`EnvelopeWriter`] wrote.
    pub(super) fn parse(line: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Line<'a, T> {
            offset: Offset,
            time: &'a str,
            record: T,
        }

        let line: Line<'_, T> = serde_json::from_slice(line)?;
        let time: jiff::Timestamp = line.time.parse().map_err(serde::de::Error::custom)?;
        Ok(Self {
            offset: line.offset,
            time: Timestamp::from_millis(time.as_millisecond().unsigned_abs()),
            record: line.record,
        })
    }
}

/// Keeps the text of the last time, which all the records of a push share.
#[derive(Default)]
pub(super) struct EnvelopeWriter {
    time: Option<Timestamp>,
    /// From the end of the offset to the start of the record.
    middle: String,
}

impl EnvelopeWriter {
    /// `line` is a record with its newline.
    pub fn write(&mut self, out: &mut Vec<u8>, offset: Offset, time: Timestamp, line: &[u8]) {
        if self.time.replace(time) != Some(time) {
            // RFC 3339 ends with the year 9999.
            let millis = i64::try_from(time.as_millis()).unwrap_or(i64::MAX);
            let time = jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX);
            self.middle = format!(r#","time":"{time:.3}","record":"#);
        }
        out.extend_from_slice(br#"{"offset":"#);
        // Writing a number to a vector cannot fail.
        serde_json::to_writer(&mut *out, &offset).ok();
        out.extend_from_slice(self.middle.as_bytes());
        out.extend_from_slice(line.strip_suffix(b"\n").unwrap_or(line));
        out.extend_from_slice(b"}\n");
    }
}
