//! What is wrong with an input and where, in words that its owner can act on.

use std::{fmt, sync::Arc};

use bucketlog_types::{Detail, Error, ErrorKind, Problem};
use memchr::memmem;

use super::{Compression, ReadOptions};

/// How much of a line [`Cause::of_line`] looks at.
pub(super) const TELLING_BYTES: usize = 512;

/// More zero bytes in a row than any encoding of text has.
pub(super) const ZERO_RUN: &[u8] = &[0; 4];

/// Where a tar archive says that it is one.
const TAR_MAGIC_AT: usize = 257;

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

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Cause {
    Record(Problem),
    ZeroRun,
    Compressed(Compression),
    /// The input ends between the elements of an array.
    UnclosedArray,
    /// An object has no array of this name to unwind.
    NoArray(Arc<str>),
    Other(&'static str),
}

impl Cause {
    const ZERO_BYTE: Self = Self::Other(
        "a zero byte, as in a binary file or UTF-16 without a byte order mark; \
         save the text as UTF-8",
    );

    /// Why text that stands where a record should is none. Tells the files that people mistake for
    /// JSON.
    fn of_line(line: &[u8]) -> Self {
        let is_json_value = serde_json::from_slice::<serde::de::IgnoredAny>(line).is_ok();
        match line {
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

    /// `error`, which is this cause's, with the option that gets the good records in.
    pub fn advise(&self, error: Error, options: &ReadOptions) -> Error {
        let advice = match self {
            Self::Compressed(_) => return error,
            _ if options.text_lines => {
                ", or leave out such lines with --skip-invalid, or store them with --keep-invalid"
            }
            Self::ZeroRun => "; pass over it with --skip-invalid",
            Self::UnclosedArray | Self::Record(Problem::Incomplete) => {
                " If so, take the records before the cut with --skip-invalid"
            }
            Self::Record(Problem::TooLong) if options.unwind.is_none() => {
                ", or if it wraps an array of records, take those with --unwind FIELD"
            }
            _ => return error,
        };
        followed_by(&error, advice)
    }
}

pub(super) fn followed_by(error: &Error, advice: &str) -> Error {
    let longer = Error::new(error.kind(), format!("{error}{advice}"));
    (error.detail().into_iter()).fold(longer, Error::with_detail)
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Record(problem) => problem.fmt(f),
            Self::ZeroRun => f.write_str(
                "a run of zero bytes, as a crash leaves, or truncating a log under its writer",
            ),
            Self::Compressed(compression) => {
                let [name, ending, program] = compression.words();
                write!(
                    f,
                    "this is {name} data; give --compression {compression}, name it *.{ending}, \
                     or decompress it first, as with `{program} |`"
                )
            }
            Self::UnclosedArray => {
                f.write_str("the input ends before the array's ]; is it cut short?")
            }
            Self::NoArray(field) => write!(
                f,
                "the object has no array {field:?} to unwind; give the name of a top-level field"
            ),
            Self::Other(words) => f.write_str(words),
        }
    }
}

/// A cause, `at` bytes into the record that it spoils.
#[derive(Debug, Clone)]
pub(super) struct Fault {
    pub at: usize,
    pub cause: Cause,
}

impl Fault {
    pub fn at_start(cause: Cause) -> Self {
        Self { at: 0, cause }
    }

    /// Why `text`, which stands where a record should, is none.
    pub fn of_line(text: &[u8]) -> Self {
        let text = &text[..text.len().min(TELLING_BYTES)];
        let line = &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())];
        let compression = Compression::of_bytes(line);
        let is_text = |bytes: &[u8]| {
            let is_binary = |byte: &u8| byte.is_ascii_control() && !b"\t\x1b".contains(byte);
            str::from_utf8(bytes).is_ok() && !bytes.iter().any(is_binary)
        };
        if compression != Compression::None {
            Self::at_start(Cause::Compressed(compression))
        } else if line.contains(&0)
            && line
                .get(TAR_MAGIC_AT..)
                .is_some_and(|rest| rest.starts_with(b"ustar"))
        {
            Self::at_start(Cause::Other(
                "this is a tar archive; unpack it, as with `tar -xOf FILE |`",
            ))
        } else if let Some(at) = memmem::find(line, ZERO_RUN).filter(|at| is_text(&line[..*at])) {
            let cause = Cause::ZeroRun;
            Self { at, cause }
        } else {
            Self::at_start(Cause::of_line(line))
        }
    }

    /// A record's problem, told by what it was found at where that says more.
    pub fn in_record(problem: Problem, at: usize, text: &[u8]) -> Self {
        let cause = match &text[at..] {
            found if found.starts_with(ZERO_RUN) => Cause::ZeroRun,
            [0, ..] => Cause::ZERO_BYTE,
            [0xff, ..] => Cause::Record(Problem::NotUtf8),
            _ => Cause::Record(problem),
        };
        Self { at, cause }
    }

    /// The error for this fault in the record that begins `text`, at `start`.
    pub fn error(&self, start: Place, text: &[u8], from_utf16: bool) -> Error {
        let Place { line, column } = start.after(&text[..self.at]);
        let (kind, cause) = match self.cause {
            Cause::Record(Problem::NotUtf8) if from_utf16 => (
                ErrorKind::InvalidInput,
                Cause::Other("bytes that are not UTF-16; save the text again, as UTF-8"),
            ),
            Cause::Record(problem) => (problem.kind(), self.cause.clone()),
            _ => (ErrorKind::InvalidInput, self.cause.clone()),
        };
        let mut message = format!("line {line}, column {column}: {cause}");
        // A line that was cut short shows only on the next, so point back to it.
        if line != start.line {
            message += &format!(" (the record begins on line {})", start.line);
        }
        Error::new(kind, message).with_detail(Detail::Place { line, column })
    }
}
