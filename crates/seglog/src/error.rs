//! The crate's one error type.

use std::{fmt, io, path::Path, sync::Arc};

const AFTER_DAMAGE: &str = "; restore a copy of the directory, or repair the log";

/// The result of a call on a log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, sorted by what the caller should do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The call was refused and changed nothing. Mend its arguments.
    InvalidInput,
    /// There is no log in the directory, and none was to be created.
    NotFound,
    /// Another process, or another handle in this one, holds the directory.
    InUse,
    /// Too many bytes are waiting to be written. Wait for earlier commits and try again.
    Busy,
    /// The disk or a quota is full. Free some space, then call `resume`.
    DiskFull,
    /// Another call to the file system failed. After a write, call `resume`.
    Io,
    /// Stored bytes are not what was written. Restore a copy, or repair the log.
    Damaged,
    /// A file was written in a format that this version does not know.
    UnknownFormat,
    /// The log has been closed.
    Closed,
    /// A follower may have missed a delete. Build its state again from the start.
    FellBehind,
    /// A [`State`](crate::State) refused an entry that is in the log.
    Rejected,
    /// This implementation of the log lacks an optional method.
    Unsupported,
}

/// A failure, with a one-line message that names the file and position where there is one.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    inner: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Makes an error, for an implementation of [`TransactionLog`](crate::TransactionLog).
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            message: message.to_string().into(),
            inner: None,
        }
    }

    /// Describes a failure to `action` (such as "read") the file at `path`.
    pub fn io(action: &str, path: &Path, cause: &io::Error) -> Self {
        let kind = match cause.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::DiskFull,
            _ => ErrorKind::Io,
        };
        Self::new(kind, format!("cannot {action} {}: {cause}", path.display()))
            .around(io::Error::from(cause.kind()).into())
    }

    /// What sort of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The error behind this one, to downcast: what a [`State`](crate::State) refused an entry with, or
    /// an [`io::Error`] of the kind that the file system gave. The message already includes it.
    pub fn get_ref(&self) -> Option<&(dyn std::error::Error + Send + Sync + 'static)> {
        self.inner.as_deref()
    }

    pub(crate) fn around(mut self, inner: Box<dyn std::error::Error + Send + Sync>) -> Self {
        self.inner = Some(inner.into());
        self
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn damaged(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Damaged, format!("{cause}{AFTER_DAMAGE}"))
    }

    /// The message without the advice that damage comes with.
    pub(crate) fn cause(&self) -> &str {
        self.message
            .strip_suffix(AFTER_DAMAGE)
            .unwrap_or(&self.message)
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the log is closed; open it again")
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
