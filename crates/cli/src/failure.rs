//! Why a command fails.

use std::io;

use bucketlog::Error;
use bucketlog_formats::ExportError;

pub type Outcome<T = ()> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The work failed, for the reason in this one line.
    Failed(String),
    /// The flags make no sense together.
    Usage(String),
    /// The output's reader has gone, as `head` does when it has enough.
    ClosedPipe,
}

impl Failure {
    /// A write to standard output failed.
    pub fn of_output(cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Error::io("cannot write the output", &cause).into(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<ExportError> for Failure {
    fn from(error: ExportError) -> Self {
        if error.is_closed_pipe() {
            Self::ClosedPipe
        } else {
            Self::Failed(error.to_string())
        }
    }
}
