//! Writes JSON Lines, or one JSON array with a record on each line.

use std::io::{self, BufWriter, Write};

use super::{BUFFER_BYTES, value::Member};

pub(super) struct JsonWriter<W: Write> {
    out: BufWriter<W>,
    array: bool,
    empty: bool,
}

impl<W: Write> JsonWriter<W> {
    pub fn new(out: W, array: bool) -> Self {
        Self {
            out: BufWriter::with_capacity(BUFFER_BYTES, out),
            array,
            empty: true,
        }
    }

    /// Writes records as they are.
    pub fn write_lines(&mut self, lines: &[u8]) -> io::Result<()> {
        if !self.array {
            return self.out.write_all(lines);
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', lines).chain([lines.len()]) {
            if start < end {
                self.begin_record()?;
                self.out.write_all(&lines[start..end])?;
            }
            start = end + 1;
        }
        Ok(())
    }

    pub fn write_row(&mut self, row: &[Member<'_>]) -> io::Result<()> {
        self.begin_record()?;
        self.out.write_all(b"{")?;
        for (index, member) in row.iter().enumerate() {
            let open = if index == 0 { "\"" } else { ",\"" };
            for part in [open, &member.key, "\":", member.value] {
                self.out.write_all(part.as_bytes())?;
            }
        }
        self.out.write_all(if self.array { b"}" } else { b"}\n" })
    }

    fn begin_record(&mut self) -> io::Result<()> {
        match (self.array, std::mem::take(&mut self.empty)) {
            (false, _) => Ok(()),
            (true, true) => self.out.write_all(b"[\n"),
            (true, false) => self.out.write_all(b",\n"),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub fn finish(mut self) -> io::Result<W> {
        if self.array {
            self.out
                .write_all(if self.empty { b"[]\n" } else { b"\n]\n" })?;
        }
        Ok(self.out.into_inner()?)
    }
}
