//! Reading a range: from objects, on into the buffer, and on into pushes yet to come.

mod ahead;
mod cursor;
mod download;
mod options;
mod stream;

pub(crate) use download::Downloader;
pub use options::ReadOptions;
pub(crate) use options::check_not_trimmed;
pub use stream::{Chunk, RecordStream};

/// About how many bytes of records a chunk holds at most.
const CHUNK_BYTES: u64 = 512 << 10;
