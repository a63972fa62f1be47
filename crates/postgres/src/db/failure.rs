//! What a failed call means for its caller.

use std::{error::Error as StdError, io, iter::successors, time::Duration};

use bucketlog_types::{Error, ErrorKind};
use tokio_postgres::error::{DbError, Severity};

#[derive(Debug)]
pub(crate) enum Failure {
    /// A host's name gave no address.
    Resolving(io::Error),
    Connecting(tokio_postgres::Error),
    Running(tokio_postgres::Error),
    /// No answer came in this time.
    Silent(Duration),
}

impl Failure {
    /// Whether the server itself said that the statement failed. A pooler's own errors look the same
    /// but for their class. They tell only that it has given up on the server, which may go on to commit.
    pub fn is_refusal(&self) -> bool {
        let is_servers = |error: &DbError| !is_of_connection(error);
        matches!(self, Self::Running(cause) if cause.as_db_error().is_some_and(is_servers))
    }

    pub fn is_lost_connection(&self) -> bool {
        let goes_on = |error: &DbError| {
            error.parsed_severity() == Some(Severity::Error) && !is_of_connection(error)
        };
        matches!(self, Self::Running(cause) if !cause.as_db_error().is_some_and(goes_on))
    }

    pub fn into_error(self, address: &str) -> Error {
        let (kind, way_out) = self.meaning();
        let message = match &self {
            Self::Resolving(cause) => format!("cannot find the host of {address}: {cause}"),
            Self::Connecting(cause) => format!("cannot connect to {address}: {}", causes(cause)),
            Self::Running(cause) => format!("{address} failed: {}", causes(cause)),
            Self::Silent(waited) => format!("{address} did not answer within {waited:?}"),
        };
        Error::new(kind, format!("{message}; {way_out}"))
    }

    /// The error for a `COMMIT` that may have reached the server.
    pub fn into_unknown_outcome(self, address: &str) -> Error {
        let cause = match &self {
            Self::Resolving(cause) => cause.to_string(),
            Self::Connecting(cause) | Self::Running(cause) => causes(cause),
            Self::Silent(waited) => format!("no answer within {waited:?}"),
        };
        let message = format!(
            "{address} did not confirm a commit ({cause}), so it may or may not have been stored; \
             repeat a push only with a producer id or an expected offset"
        );
        Error::new(ErrorKind::OutcomeUnknown, message)
    }

    fn meaning(&self) -> (ErrorKind, &'static str) {
        const PASSING: (ErrorKind, &str) =
            (ErrorKind::Unavailable, "try again once the database is up");
        const WRONG_URL: (ErrorKind, &str) = (ErrorKind::Setup, "check the URL");
        let (Self::Connecting(cause) | Self::Running(cause)) = self else {
            return PASSING;
        };
        if let Some(state) = cause.code() {
            return match state.code() {
                // PgBouncer gives this code to all of its errors, whether or not they pass.
                "08P01" => (
                    ErrorKind::Unavailable,
                    "check that the pooler is in session or transaction mode, takes this login and \
                     reaches the database",
                ),
                "28000" | "28P01" | "3D000" => WRONG_URL,
                "42501" => (
                    ErrorKind::Setup,
                    "let this user create the schema bucketlog, or own it",
                ),
                "3F000" | "42P01" | "42P07" | "42883" => (
                    ErrorKind::Setup,
                    "bucketlog needs PostgreSQL 13 or later, and the schema bucketlog to itself",
                ),
                "53100" => (ErrorKind::Full, "give the database more disk"),
                "53300" => (ErrorKind::Unavailable, "raise max_connections"),
                "XX001" | "XX002" => (ErrorKind::Damaged, "the database needs repair"),
                _ => PASSING,
            };
        }
        let Some(source) = cause
            .source()
            .filter(|_| matches!(self, Self::Connecting(_)))
        else {
            return PASSING;
        };
        match source.downcast_ref::<io::Error>().map(io::Error::get_ref) {
            Some(Some(inner)) if inner.is::<rustls::Error>() => (
                ErrorKind::Setup,
                "check sslmode, sslrootcert and the host's name",
            ),
            Some(_) => PASSING,
            // Not the network: the server has no TLS, say, or wants a password.
            None => WRONG_URL,
        }
    }
}

/// Class 08 is "connection exception".
fn is_of_connection(error: &DbError) -> bool {
    error.code().code().starts_with("08")
}

/// The error and its causes on one line. The server's details are left out: they may quote records.
pub(super) fn causes(error: &tokio_postgres::Error) -> String {
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().to_owned();
    }
    let chain = successors(Some(error as &dyn StdError), |&error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
