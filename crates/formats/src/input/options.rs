//! What a reader is asked to do, and what it has done.

use bucketlog_types::Error;

use crate::limits::MAX_PIECE_BYTES;

/// How to read an input.
#[derive(Debug, Clone)]
#[must_use]
pub struct ReadOptions {
    pub(super) piece_bytes: usize,
    pub(super) skip_invalid: bool,
    pub(super) text_lines: bool,
    pub(super) skip_records: u64,
}

impl ReadOptions {
    /// JSON, from the first record on, in pieces of 4 MiB, up to the first error.
    pub fn new() -> Self {
        Self {
            piece_bytes: 4 << 20,
            skip_invalid: false,
            text_lines: false,
            skip_records: 0,
        }
    }

    /// Ends a piece at the first record that brings it to this size, or to [`MAX_PIECE_BYTES`].
    pub fn piece_bytes(mut self, bytes: usize) -> Self {
        self.piece_bytes = bytes.clamp(1, MAX_PIECE_BYTES);
        self
    }

    /// Goes on past bad lines, and [counts](Tally::invalid_lines) them. A fault inside a JSON array
    /// is still an error, because nothing says where the next record begins.
    pub fn skip_invalid(mut self, skip: bool) -> Self {
        self.skip_invalid = skip;
        self
    }

    /// Makes the record `{"line":"…"}` of each line of text, empty ones too.
    pub fn text_lines(mut self, text: bool) -> Self {
        self.text_lines = text;
        self
    }

    /// Leaves out the first `count` good records, to go on from an earlier run.
    pub fn skip_records(mut self, count: u64) -> Self {
        self.skip_records = count;
        self
    }
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// What has been read so far.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The records in the pieces.
    pub records: u64,
    /// The records left out for [`ReadOptions::skip_records`]: fewer than asked if the input ended.
    pub skipped_records: u64,
    /// The lines left out for [`ReadOptions::skip_invalid`].
    pub invalid_lines: u64,
    /// What was wrong with the first of those lines.
    pub first_invalid: Option<Error>,
}
