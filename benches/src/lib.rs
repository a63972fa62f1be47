//! What the two kinds of benchmark share. `docs/internals/benchmarks.md` has the method and the results.
//!
//! - `src/compare` is `cargo xtask bench`: bucketlog beside its peers, and as the work grows.
//! - `layers` is `cargo bench`: criterion benchmarks of each crate alone.

mod data;
mod logs;

pub use data::{Data, random_bytes};
pub use logs::write_logs;

/// Where files go by default. `/tmp` is often in memory, where a sync costs nothing.
pub const SCRATCH: &str = "/var/tmp";
