//! Why an export stopped.

use std::{fmt, io};

use bucketlog_types::{Error, ErrorKind};

/// Why an export stopped. It converts to an [`Error`].
#[derive(Debug)]
#[non_exhaustive]
pub enum ExportError {
    /// The records cannot be written as asked.
    Refused(Error),
    /// The output failed.
    Output(io::Error),
}

impl ExportError {
    /// Whether the output's reader has gone, as `head` does when it has enough.
    pub fn is_closed_pipe(&self) -> bool {
        matches!(self, Self::Output(cause) if cause.kind() == io::ErrorKind::BrokenPipe)
    }

    /// Names the record that was refused, counting from 1.
    pub(super) fn in_record(self, number: u64) -> Self {
        match self {
            Self::Refused(error) => {
                (error.context(format_args!("record {number} of the export"))).into()
            }
            output => output,
        }
    }

    fn to_error(&self) -> Error {
        match self {
            Self::Refused(error) => error.clone(),
            Self::Output(cause) => Error::io("cannot write the export", cause),
        }
    }
}

impl From<Error> for ExportError {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl From<io::Error> for ExportError {
    fn from(cause: io::Error) -> Self {
        Self::Output(cause)
    }
}

impl From<ExportError> for Error {
    fn from(error: ExportError) -> Self {
        error.to_error()
    }
}

impl fmt::Display for ExportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_error().fmt(f)
    }
}

impl std::error::Error for ExportError {}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

pub(super) fn too_large(message: String) -> Error {
    Error::new(ErrorKind::TooLarge, message)
}

pub(super) fn two_values(name: &str) -> Error {
    invalid(format!(
        "two values have the name {}; omit it, or export as JSON without flatten",
        quoted(name)
    ))
}

/// A user's name for a message: on one line, and not too long for it.
pub(super) fn quoted(name: &str) -> String {
    match name.char_indices().nth(80) {
        Some((cut, _)) => format!("{:?}…", &name[..cut]),
        None => format!("{name:?}"),
    }
}
