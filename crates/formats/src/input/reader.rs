//! Reads a stream in pieces.

use std::{
    fmt,
    io::{self, Read},
};

use bucketlog_types::{Detail, Error, ErrorKind, Records, RecordsBuilder, Result};

use super::{
    ReadOptions, Tally,
    checked::Checked,
    fault::{Cause, Fault, followed_by},
    parser::{Capacity, Parser, Stop},
    window::Window,
};

/// Yields a stream's records in pieces, none of them empty.
///
/// It takes JSON Lines, JSON arrays and pretty-printed objects, in UTF-8, or UTF-16 with a byte order
/// mark. A piece ends at [its size](ReadOptions::piece_bytes), or before a read that may block:
/// [`read_ahead`](Self::read_ahead) joins the small pieces that this makes of a fast pipe.
///
/// An error comes after every good record before it, and is the last item.
pub struct Reader<R> {
    window: Window<R>,
    parser: Parser,
    checked: Checked,
    pub(super) options: ReadOptions,
    tally: Tally,
    name: Option<String>,
    may_stall: bool,
    /// Whether the parser has taken all that it can from the window.
    drained: bool,
    done: bool,
    failure: Option<Error>,
}

impl<R: Read> Reader<R> {
    /// Reads from `source`, which needs no buffer of its own.
    pub fn new(source: R, options: &ReadOptions) -> Self {
        Self {
            window: Window::new(source),
            parser: Parser::new(options),
            checked: Checked::default(),
            options: options.clone(),
            tally: Tally::default(),
            name: None,
            may_stall: true,
            drained: true,
            done: false,
            failure: None,
        }
    }

    /// Puts the input's name in front of its errors.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    pub(super) fn may_stall(mut self, may_stall: bool) -> Self {
        self.may_stall = may_stall;
        self
    }

    /// Reads a part of an input. A part that begins or ends in an array does so after a comma.
    pub(super) fn part(mut self, begins_in_array: bool, ends_in_array: bool) -> Self {
        self.parser.go_on_from(begins_in_array);
        self.parser.ends_in_array = ends_in_array;
        self
    }

    /// Spares the records that `checked` vouches for their check.
    pub(super) fn trusting(mut self, checked: Checked) -> Self {
        self.checked = checked;
        self
    }

    /// What has been read so far.
    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// The next piece, if it has been checked before and is to be skipped whole or not at all.
    fn checked_piece(&mut self, to_skip: u64) -> Option<Records> {
        self.checked.next(|piece| {
            let is_split = (1..piece.voucher.count()).contains(&to_skip);
            let ends_in_array = piece.ends_in_array;
            let records = (!is_split).then(|| self.window.redeem(piece))??;
            self.parser.go_on_from(ends_in_array);
            Some(records)
        })
    }

    fn parsed_piece(&mut self, to_skip: u64) -> Records {
        let capacity = Capacity {
            bytes: self.options.piece_bytes,
            records: if to_skip > 0 { to_skip } else { u64::MAX },
        };
        let mut piece = RecordsBuilder::new();
        if let Err(error) = self.fill_piece(&mut piece, capacity) {
            self.failure = Some(self.with_name(error));
            self.done = true;
        }
        self.tally.invalid_lines = self.parser.invalid_lines;
        piece.finish()
    }

    fn fill_piece(&mut self, piece: &mut RecordsBuilder, capacity: Capacity) -> Result<()> {
        while !self.done {
            if self.drained {
                let full = piece.size() >= capacity.bytes || piece.count() >= capacity.records;
                if full || (self.may_stall && piece.count() > 0) {
                    break;
                }
                self.window.fill().map_err(|cause| cannot_read(&cause))?;
            }
            if piece.count() == 0 {
                *piece = RecordsBuilder::with_capacity(self.likely_size(capacity));
            }
            let (text, ended) = (self.window.text(), self.window.ended());
            let (used, stop) = self.parser.advance(text, ended, piece, capacity);
            self.window.consume(used);
            self.drained = matches!(stop, Stop::Drained);
            match stop {
                Stop::Drained => self.done = ended,
                Stop::Full => break,
                Stop::Bad(fault) => self.go_on_or_fail(&fault)?,
            }
        }
        Ok(())
    }

    /// Room for a piece and an ordinary last record, so that it is not moved as it grows.
    fn likely_size(&self, capacity: Capacity) -> usize {
        let whole = capacity.bytes + capacity.bytes / 16;
        if self.may_stall || self.window.ended() {
            whole.min(self.window.text().len() + 1)
        } else {
            whole
        }
    }

    fn go_on_or_fail(&mut self, fault: &Fault) -> Result<()> {
        let keeps = self.options.keep_invalid;
        // Keeping the lines of a compressed file would fill a store with noise.
        let is_noise = keeps
            && matches!(fault.cause, Cause::Compressed(_))
            && self.window.error(fault).detail() == Some(Detail::Place { line: 1, column: 1 });
        if is_noise || !(keeps || self.options.skip_invalid) {
            return Err(fault.cause.advise(self.window.error(fault), &self.options));
        }
        if !self.parser.go_past(fault, self.window.text()) {
            let error = self.window.error(fault);
            return Err(if keeps {
                error.context("cannot find the end of an element of a JSON array")
            } else {
                followed_by(&error, "; to go on, store its text with --keep-invalid")
                    .context("cannot skip inside a JSON array")
            });
        }
        if self.tally.first_invalid.is_none() {
            self.tally.first_invalid = Some(self.with_name(self.window.error(fault)));
        }
        Ok(())
    }

    fn with_name(&self, error: Error) -> Error {
        match &self.name {
            Some(name) => error.context(name),
            None => error,
        }
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Records>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.done {
            let to_skip = self.options.skip_records - self.tally.skipped_records;
            let piece = (self.checked_piece(to_skip)).unwrap_or_else(|| self.parsed_piece(to_skip));
            if to_skip > 0 {
                self.tally.skipped_records += piece.count();
            } else if piece.count() > 0 {
                self.tally.records += piece.count();
                return Some(Ok(piece));
            }
        }
        self.failure.take().map(Err)
    }
}

fn cannot_read(cause: &io::Error) -> Error {
    if cause.kind() == io::ErrorKind::InvalidData {
        Error::new(ErrorKind::InvalidInput, cause.to_string())
    } else {
        Error::io("cannot read", cause)
    }
}

impl<R> fmt::Debug for Reader<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("tally", &self.tally)
            .finish_non_exhaustive()
    }
}
