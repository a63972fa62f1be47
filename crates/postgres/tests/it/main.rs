//! These tests need a server: `cargo xtask postgres` starts one, and runs those named `postgres`.

#![allow(clippy::unwrap_used, reason = "a failed check is a panic")]

mod held_bucket;
mod pgbouncer;
mod postgres;
mod relay;
mod support;
