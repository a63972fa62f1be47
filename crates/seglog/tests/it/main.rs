//! The log's behaviour, as seen through its public API.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test's helpers fail by panicking"
)]

mod model;
mod support;
