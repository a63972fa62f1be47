//! Tests through the real binary.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a test fails by panicking"
)]

mod client;
mod config;
mod cursors;
mod erasing;
mod finding;
mod log;
mod main_job;
mod managing;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "postgres")]
mod postgres;
mod pushing;
mod reading;
mod recovering;
#[cfg(feature = "parquet")]
mod released;
mod remote;
#[cfg(feature = "aws")]
mod s3;
mod serve;
mod support;
#[cfg(feature = "aws")]
mod unsafe_buckets;
#[cfg(all(feature = "aws", feature = "parquet", feature = "postgres"))]
mod upgrading;
mod usage;
