//! Why some bytes are not a record.

use std::fmt;

use crate::{
    Detail, Error, ErrorKind,
    limits::{MAX_DEPTH, MAX_RECORD_BYTES},
};

/// What is wrong with a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// The input ends inside the record. More input may mend it.
    Incomplete,
    /// It does not begin with `{`.
    NotAnObject,
    /// A comma stands before `}` or `]`.
    TrailingComma,
    /// A string is in single quotes.
    SingleQuotes,
    /// `NaN` or `Infinity` stands for a number.
    NotFinite,
    /// A number is not written as JSON has it.
    BadNumber,
    /// A backslash begins no JSON escape.
    BadEscape,
    /// A string holds a raw newline, tab or other control character.
    ControlCharacter,
    /// The bytes are not UTF-8.
    NotUtf8,
    /// Something other than this was found.
    Expected(&'static str),
    /// It nests past the [limit](crate::limits::MAX_DEPTH).
    TooDeep,
    /// It is longer than the [limit](crate::limits::MAX_RECORD_BYTES).
    TooLong,
}

impl Problem {
    /// The kind of error that this problem makes.
    pub fn kind(self) -> ErrorKind {
        if self == Self::TooLong {
            ErrorKind::TooLarge
        } else {
            ErrorKind::InvalidInput
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Incomplete => f.write_str("the input ends inside a record; is it cut short?"),
            Self::NotAnObject => f.write_str("a record must be a JSON object, as in {\"value\":1}"),
            Self::TrailingComma => f.write_str("JSON allows no trailing comma; remove it"),
            Self::SingleQuotes => f.write_str("JSON has no single quotes; use double quotes"),
            Self::NotFinite => f.write_str("JSON has no NaN or Infinity; write null or a string"),
            Self::BadNumber => f.write_str("not a JSON number; write it like 12, -0.5 or 1e9"),
            Self::BadEscape => f.write_str("not a JSON escape; write a backslash as \\\\"),
            Self::ControlCharacter => f.write_str(
                "a raw control character or line end in a string; escape it, or close the string",
            ),
            Self::NotUtf8 => f.write_str("bytes that are not UTF-8; save the text as UTF-8"),
            Self::Expected(what) => write!(f, "not valid JSON: expected {what}"),
            Self::TooDeep => write!(
                f,
                "the record is nested more than {MAX_DEPTH} deep; flatten it"
            ),
            Self::TooLong => write!(
                f,
                "the record is larger than {} MiB; split it",
                MAX_RECORD_BYTES >> 20
            ),
        }
    }
}

/// A [`Problem`] and where it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadRecord {
    /// The number of input bytes before the problem.
    pub at: usize,
    /// What is wrong there.
    pub problem: Problem,
}

impl BadRecord {
    pub(super) fn new(at: usize, problem: Problem) -> Self {
        Self { at, problem }
    }

    /// The error for this problem in `input`, with its line and column.
    pub(super) fn locate(self, input: &[u8]) -> Error {
        let before = &input[..self.at.min(input.len())];
        let line = memchr::memchr_iter(b'\n', before).count() as u64 + 1;
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        let column = String::from_utf8_lossy(&before[line_start..])
            .chars()
            .count() as u64
            + 1;
        Error::new(
            self.problem.kind(),
            format!("line {line}, column {column}: {}", self.problem),
        )
        .with_detail(Detail::Place { line, column })
    }
}
