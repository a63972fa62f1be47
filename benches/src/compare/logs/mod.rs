//! The logs of the log rows, behind one trait.

mod bare;
#[cfg(feature = "raft-engine")]
mod raft;
mod seglog;

use std::path::Path;

use anyhow::Result;
pub use bare::BareFile;
#[cfg(feature = "raft-engine")]
pub use raft::RaftEngine;
pub use seglog::Seglog;

pub const VALUE_BYTES: usize = 256;
pub type Value = [u8; VALUE_BYTES];

pub trait Log: Sized + Sync {
    /// Opens the log in `dir`, or creates one.
    fn open(dir: &Path) -> Result<Self>;

    /// Appends `values` as one batch, and returns once it is synced. `writer` has written `before`
    /// values so far.
    fn append(&self, writer: u64, before: u64, values: &[Value]) -> Result<()>;

    /// Reads every value, with its checksum checked, and counts them.
    fn replay(&self) -> Result<u64>;
}
