//! The tests of every kind of bucket.

#![allow(clippy::unwrap_used, clippy::panic)]

mod address;
mod directory;
mod memory;
#[cfg(feature = "aws")]
mod minio;
#[cfg(feature = "aws")]
mod s3;
