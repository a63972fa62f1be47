//! Shows that bucketlog loses nothing. `docs/internals/proof.md` has the guarantees and the figures.
//!
//! - [`simulation`] runs the real store over a disk, a bucket and a clock that fail.
//! - [`threaded`] races HTTP clients against real servers, on a directory or PostgreSQL.
//! - [`real`] kills real processes, cuts the power of a real file system, and fills a real disk.
//!
//! ```
//! use bucketlog_proof::simulation::{Case, Run};
//!
//! let report = Run::new(Case::Seed(7)).finish()?;
//! assert!(report.tally.get("push: acknowledged") > 0);
//! # anyhow::Ok(())
//! ```

#![allow(
    missing_debug_implementations,
    unnameable_types,
    clippy::exhaustive_enums,
    clippy::exhaustive_structs,
    clippy::missing_errors_doc,
    reason = "this crate is not published, so it has no API to keep"
)]

mod history;
mod http;
mod payload;
pub mod real;
pub mod simulation;
mod tally;
pub mod threaded;

pub use tally::Tally;
