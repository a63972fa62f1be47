//! The words that bucketlog's crates share.

pub mod blocking;
mod error;

pub use error::{Detail, Error, ErrorKind, Result};
