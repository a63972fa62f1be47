//! The tests of every kind of bucket.

#![allow(clippy::unwrap_used, clippy::panic)]

mod directory;
mod memory;
