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
    record: Vec<u8>,
}

impl TextLines {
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
            let valid = str::from_utf8(line).map_err(|bad| not_text(line, bad.valid_up_to()));
            valid?.into()
        };
        self.record.clear();
        self.record.extend_from_slice(b"{\"line\":");
        // Neither a string nor a vector can fail this.
        serde_json::to_writer(&mut self.record, &value).ok();
        self.record.push(b'}');
        out.push_first(&self.record).map_err(|_| too_long(line))?;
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
