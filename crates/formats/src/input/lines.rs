//! Makes a record of each line of plain text.

use bucketlog_types::{Problem, RecordsBuilder, limits::MAX_RECORD_BYTES};

use super::{
    Compression,
    fault::{Cause, Fault, ZERO_RUN},
    parser::{Step, Stop},
};

#[derive(Debug, Default)]
pub(super) struct TextLines {
    /// How much of the line is known to hold no line end.
    searched: usize,
    /// Whether the next line is to have U+FFFD in place of its bad bytes.
    pub is_lossy: bool,
    /// Whether the records will only be counted, so that their text need not be escaped.
    is_counting: bool,
}

/// No escape takes more than six bytes, so a line of this length always fits a record.
const SURELY_FITS: usize = MAX_RECORD_BYTES / 8;

impl TextLines {
    pub fn new(is_counting: bool) -> Self {
        Self {
            is_counting,
            ..Self::default()
        }
    }

    pub fn step(&mut self, text: &[u8], ended: bool, out: &mut RecordsBuilder) -> Step {
        let searched = std::mem::take(&mut self.searched);
        let newline = memchr::memchr(b'\n', &text[searched..]).map(|at| searched + at);
        let line = &text[..newline.unwrap_or(text.len())];
        if line.len() > MAX_RECORD_BYTES {
            return Err(too_long(line));
        }
        if newline.is_none() && !ended {
            self.searched = text.len();
            return Err(Stop::Drained);
        }
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let value = if self.is_lossy {
            String::from_utf8_lossy(line)
        } else {
            let valid = simdutf8::compat::from_utf8(line);
            (valid.map_err(|bad| not_text(line, bad.valid_up_to()))?).into()
        };
        let is_left_out = self.is_counting && value.len() <= SURELY_FITS;
        (out.push_line(if is_left_out { "" } else { &value })).map_err(|_| too_long(line))?;
        self.is_lossy = false;
        Ok(newline.map_or(text.len(), |at| at + 1))
    }
}

fn too_long(line: &[u8]) -> Stop {
    Stop::Bad(Fault::at_start(if line.starts_with(ZERO_RUN) {
        Cause::ZeroRun
    } else {
        Cause::Record(Problem::TooLong)
    }))
}

fn not_text(line: &[u8], at: usize) -> Stop {
    Stop::Bad(match Compression::of_bytes(line) {
        Compression::None => Fault {
            at,
            cause: Cause::Record(Problem::NotUtf8),
        },
        compression => Fault::at_start(Cause::Compressed(compression)),
    })
}
