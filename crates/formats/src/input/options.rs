//! What a reader is asked to do, and what it has done.

use std::sync::Arc;

use bucketlog_types::Error;

use crate::limits::MAX_PIECE_BYTES;

/// How to read an input.
#[derive(Debug, Clone)]
#[must_use]
pub struct ReadOptions {
    pub(crate) piece_bytes: usize,
    pub(super) skip_invalid: bool,
    pub(super) keep_invalid: bool,
    pub(super) text_lines: bool,
    pub(super) unwind: Option<Arc<str>>,
    pub(crate) skip_records: u64,
    /// Set by a check, which keeps no records.
    pub(super) is_check: bool,
}

impl ReadOptions {
    /// JSON, from the first record on, in pieces of 4 MiB, up to the first error.
    pub fn new() -> Self {
        Self {
            piece_bytes: 4 << 20,
            skip_invalid: false,
            keep_invalid: false,
            text_lines: false,
            unwind: None,
            skip_records: 0,
            is_check: false,
        }
    }

    /// Ends a piece at the first record that brings it to this size, or to [`MAX_PIECE_BYTES`].
    pub fn piece_bytes(mut self, bytes: usize) -> Self {
        self.piece_bytes = bytes.clamp(1, MAX_PIECE_BYTES);
        self
    }

    /// Goes on past bad lines, and [counts](Tally::invalid_lines) them. In a JSON array it goes past
    /// a wrong comma, a value such as `null`, and an end that is cut off. A bad object or array in
    /// there is still an error, because good records could go with it.
    pub fn skip_invalid(mut self, skip: bool) -> Self {
        self.skip_invalid = skip;
        self
    }

    /// Makes the record `{"_invalid":"its text","_error":"the cause"}` of each bad line, and of each
    /// bad element of an array, and [counts](Tally::invalid_lines) them. Bytes that are not UTF-8 become
    /// U+FFFD, with which a [line of text](Self::text_lines) stays one.
    ///
    /// It overrules [`skip_invalid`](Self::skip_invalid).
    pub fn keep_invalid(mut self, keep: bool) -> Self {
        self.keep_invalid = keep;
        self
    }

    /// Takes the records from the array in this top-level field of each object, as in
    /// `{"Records":[…]}`, and drops the other fields. The array may have any length. An object without
    /// it is a bad one. [Text](Self::text_lines) has no fields, and is not unwound.
    pub fn unwind(mut self, field: impl AsRef<str>) -> Self {
        self.unwind = Some(field.as_ref().into());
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
    /// The lines left out for [`ReadOptions::skip_invalid`], or kept for [`ReadOptions::keep_invalid`].
    pub invalid_lines: u64,
    /// What was wrong with the first of those lines.
    pub first_invalid: Option<Error>,
}
