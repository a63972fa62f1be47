//! Gathers bad text, and makes a record of it.

use bucketlog_types::{RecordsBuilder, limits::MAX_RECORD_BYTES};

use super::fault::Cause;

/// How much of what stands before a line's fault is remembered.
const MAX_LEAD_BYTES: usize = 4096;

/// Room for the record's names and brackets, and for the words about a cut.
const FRAME_BYTES: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Kept {
    text: Vec<u8>,
}

impl Kept {
    /// Notes a space or a bracket, which is part of the text if its line turns out to be bad.
    pub fn lead_with(&mut self, byte: u8) {
        if self.text.len() < MAX_LEAD_BYTES {
            self.text.push(byte);
        }
    }

    pub fn clear(&mut self) {
        self.text.clear();
    }

    pub fn add(&mut self, text: &[u8]) {
        let room = MAX_RECORD_BYTES.saturating_sub(self.text.len());
        self.text.extend_from_slice(&text[..text.len().min(room)]);
    }

    pub fn is_full(&self) -> bool {
        self.text.len() >= MAX_RECORD_BYTES
    }

    /// Adds the record, with as much of the text as fits one.
    pub fn finish(&mut self, cause: &Cause, out: &mut RecordsBuilder) {
        let text = String::from_utf8_lossy(self.text.trim_ascii_end());
        let mut cause = cause.to_string();
        let room = MAX_RECORD_BYTES.saturating_sub(FRAME_BYTES + 6 * cause.len());
        let fitting = &text[..end_within(&text, room)];
        if fitting.len() < text.len() || self.is_full() {
            cause += "; only the beginning of its text is kept";
        }
        let mut record = br#"{"_invalid":"#.to_vec();
        // Strings can always be written, and make a record that is well-formed and within the limit.
        serde_json::to_writer(&mut record, fitting).ok();
        record.extend_from_slice(br#","_error":"#);
        serde_json::to_writer(&mut record, &cause).ok();
        record.push(b'}');
        out.push_first(&record).ok();
        self.clear();
    }
}

/// The length of the beginning of `text` that takes at most `room` bytes in a JSON string.
fn end_within(text: &str, room: usize) -> usize {
    let mut used = 0;
    let past_the_room = text.bytes().position(|byte| {
        used += match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
            ..b' ' => 6,
            _ => 1,
        };
        used > room
    });
    let end = past_the_room.unwrap_or(text.len());
    (0..=end)
        .rfind(|at| text.is_char_boundary(*at))
        .unwrap_or(0)
}
