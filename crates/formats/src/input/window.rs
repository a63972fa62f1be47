//! The part of an input that has been read but not yet used, as UTF-8.

use std::io::{self, Read};

use bucketlog_types::{Error, Records};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use super::{
    checked::Vouched,
    fault::{Fault, Place},
    source::{Source, read},
};

/// Small enough that text is still in the processor's cache when it is checked.
const READ_BYTES: usize = 256 << 10;

const LONGEST_BOM: usize = 3;

/// Stands for bad UTF-16. No UTF-8 holds it, so its record is refused, with its place.
const NOT_TEXT: u8 = 0xff;

pub(super) struct Window<R> {
    source: Source<R>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Where `buffer[0]` is in the input.
    place: Place,
    utf16: Option<(Decoder, Vec<u8>)>,
    ended: bool,
}

impl<R: Read> Window<R> {
    pub fn new(source: R) -> Self {
        Self {
            source: Source::new(source),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            place: Place::START,
            utf16: None,
            ended: false,
        }
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Whether the text reaches the end of the input.
    pub fn ended(&self) -> bool {
        self.ended
    }

    pub fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// The error for a fault in the record that the text begins with.
    pub fn error(&self, fault: &Fault) -> Error {
        let start = self.place.after(&self.buffer[..self.start]);
        fault.error(start, self.text(), self.utf16.is_some())
    }

    /// Takes the records that `piece` vouches for, if the input goes on with them. Only for a window
    /// that has not been filled yet.
    pub fn redeem(&mut self, piece: Vouched) -> Option<Records> {
        let (records, line_ends) =
            (self.source).offer(piece.text_bytes, |text| piece.redeem(text))?;
        self.place = self.place.after_lines(line_ends);
        // The input has begun, so `fill` must not look for a byte order mark.
        self.buffer.resize(READ_BYTES, 0);
        Some(records)
    }

    /// Adds what the source has. This may block.
    pub fn fill(&mut self) -> io::Result<()> {
        if self.buffer.is_empty() {
            return self.begin();
        }
        if self.start > 0 {
            self.place = self.place.after(&self.buffer[..self.start]);
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= std::mem::take(&mut self.start);
        }
        if let Some((_, raw)) = &mut self.utf16 {
            let len = read(&mut self.source, raw)?;
            self.ended = len == 0;
            self.decode(0, len);
            return Ok(());
        }
        // Doubling keeps the checks of one large record few.
        if self.end > self.buffer.len() / 2 {
            self.buffer.resize(2 * self.end, 0);
        }
        self.read_plain()
    }

    fn read_plain(&mut self) -> io::Result<()> {
        let len = read(&mut self.source, &mut self.buffer[self.end..])?;
        self.end += len;
        self.ended = len == 0;
        Ok(())
    }

    /// Reads far enough to see a byte order mark, and no further: a slow pipe may have no more.
    fn begin(&mut self) -> io::Result<()> {
        self.buffer = vec![0; READ_BYTES];
        while !self.ended && self.end < LONGEST_BOM && !self.text().contains(&b'\n') {
            self.read_plain()?;
            if self.text().is_ascii() {
                return Ok(());
            }
        }
        match Encoding::for_bom(self.text()) {
            None => {}
            Some((encoding, bom)) if encoding == UTF_8 => {
                self.buffer.copy_within(bom..self.end, 0);
                self.end -= bom;
            }
            Some((encoding, bom)) => {
                let raw = std::mem::take(&mut self.buffer);
                self.utf16 = Some((encoding.new_decoder_without_bom_handling(), raw));
                let len = std::mem::take(&mut self.end);
                self.decode(bom, len);
            }
        }
        Ok(())
    }

    /// Adds that part of the raw UTF-16 to the text.
    fn decode(&mut self, mut from: usize, to: usize) {
        let Some((decoder, raw)) = &mut self.utf16 else {
            return;
        };
        loop {
            if self.buffer.len() < self.end + READ_BYTES {
                self.buffer.resize(self.end + 2 * READ_BYTES, 0);
            }
            let room = &mut self.buffer[self.end..self.end + READ_BYTES - 1];
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(&raw[from..to], room, self.ended);
            from += read;
            self.end += written;
            match result {
                DecoderResult::InputEmpty => return,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => {
                    self.buffer[self.end] = NOT_TEXT;
                    self.end += 1;
                }
            }
        }
    }
}
