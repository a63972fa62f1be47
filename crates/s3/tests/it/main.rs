//! The tests of every kind of bucket.

#![allow(clippy::unwrap_used, clippy::panic)]

mod address;
#[cfg(feature = "aws")]
mod credentials;
mod directory;
#[cfg(feature = "aws")]
mod express;
mod memory;
#[cfg(feature = "aws")]
mod minio;
#[cfg(feature = "aws")]
mod s3;
