//! What is wrong with an input and where, in words that its owner can act on.

use std::fmt;

use bucketlog_types::{Detail, Error, ErrorKind, Problem};

/// How much of a line [`Cause::of_line`] looks at.
pub(super) const TELLING_BYTES: usize = 256;

/// A line and a character in it, both from 1.
#[derive(Debug, Clone, Copy)]
pub(super) struct Place {
    line: u64,
    column: u64,
}

impl Place {
    pub const START: Self = Self { line: 1, column: 1 };

    /// The place that `count` whole lines lead to from the start of one.
    pub fn after_lines(mut self, count: u64) -> Self {
        self.line += count;
        self
    }

    /// The place that `text` leads to from here.
    pub fn after(mut self, mut text: &[u8]) -> Self {
        if let Some(last) = memchr::memrchr(b'\n', text) {
            self.line += memchr::memchr_iter(b'\n', text).count() as u64;
            self.column = 1;
            text = &text[last + 1..];
        }
        let begins_character = |byte: &&u8| **byte & 0xc0 != 0x80;
        self.column += text.iter().filter(begins_character).count() as u64;
        self
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    Record(Problem),
    Other(&'static str),
}

impl Cause {
    const ZERO_BYTE: Self = Self::Other(
        "a zero byte, as in a binary file or UTF-16 without a byte order mark; \
         save the text as UTF-8",
    );

    /// Why text that stands where a record should is none. Tells the files that people mistake for
    /// JSON.
    pub fn of_line(text: &[u8]) -> Self {
        let text = &text[..text.len().min(TELLING_BYTES)];
        let line = &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())];
        let is_json_value = serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok();
        match line {
            [0x1f, 0x8b, ..] => Self::Other(
                "this is gzip data; name it *.gz, or decompress it first, as with `gunzip |`",
            ),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Other(
                "this is Zstandard data; name it *.zst, or decompress it first, as with `unzstd |`",
            ),
            [b'P', b'K', 3, 4, ..] => {
                Self::Other("this is a ZIP or XLSX file; unpack it, or convert it to JSON Lines")
            }
            [b',', ..] => Self::Other(
                "a comma where a record should begin; remove it, or put the records in [ and ]",
            ),
            [b'#', ..] | [b'/', b'/' | b'*', ..] => Self::Other("JSON has no comments; remove it"),
            [b'`', b'`', b'`', ..] => Self::Other("a Markdown code fence; remove the ``` lines"),
            [b'}' | b']', ..] => Self::Other("this bracket closes nothing; remove it"),
            _ if line.contains(&0) => Self::ZERO_BYTE,
            _ if str::from_utf8(line).is_err_and(|bad| bad.error_len().is_some()) => {
                Self::Record(Problem::NotUtf8)
            }
            _ if !is_json_value
                && !line.contains(&b'{')
                && line[0] != b'['
                && memchr::memchr3(b',', b';', b'\t', line).is_some() =>
            {
                Self::Other("this looks like CSV, not JSON; convert it to JSON Lines")
            }
            _ => Self::Record(Problem::NotAnObject),
        }
    }

    /// A record's problem, told by the byte that it was found at where that says more.
    pub fn in_record(problem: Problem, found: Option<&u8>) -> Self {
        match found {
            Some(0) => Self::ZERO_BYTE,
            Some(0xff) => Self::Record(Problem::NotUtf8),
            _ => Self::Record(problem),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record(problem) => problem.fmt(f),
            Self::Other(words) => f.write_str(words),
        }
    }
}

/// A cause, `at` bytes into the record that it spoils.
#[derive(Debug, Clone, Copy)]
pub(super) struct Fault {
    pub at: usize,
    pub cause: Cause,
}

impl Fault {
    pub fn at_start(cause: Cause) -> Self {
        Self { at: 0, cause }
    }

    /// The error for this fault in the record that begins `text`, at `start`.
    pub fn error(self, start: Place, text: &[u8], from_utf16: bool) -> Error {
        let Place { line, column } = start.after(&text[..self.at]);
        let (kind, cause) = match self.cause {
            Cause::Record(Problem::NotUtf8) if from_utf16 => (
                ErrorKind::InvalidInput,
                Cause::Other("bytes that are not UTF-16; save the text again, as UTF-8"),
            ),
            Cause::Record(problem) => (problem.kind(), self.cause),
            Cause::Other(_) => (ErrorKind::InvalidInput, self.cause),
        };
        let mut message = format!("line {line}, column {column}: {cause}");
        // A line that was cut short shows only on the next, so point back to it.
        if line != start.line {
            message += &format!(" (the record begins on line {})", start.line);
        }
        Error::new(kind, message).with_detail(Detail::Place { line, column })
    }
}
