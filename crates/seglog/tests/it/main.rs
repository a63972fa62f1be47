//! The log's behaviour, as seen through its public API.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a test's helpers fail by panicking"
)]

mod commits;
mod compaction;
mod contract;
mod crashes;
mod damage;
mod decoders;
mod failures;
mod locks;
mod model;
mod reading;
mod released;
mod repair;
mod state;
mod support;
