//! Reading a range: from objects, on into the buffer, and on into pushes yet to come.

mod ahead;
mod buffered;
mod cursor;
mod download;
mod memory;
mod options;
mod stream;

use std::sync::Arc;

use bucketlog_buffer::Buffer;
use bucketlog_s3::Bucket;
use buffered::BufferReader;
pub(crate) use download::Downloader;
pub use memory::{MemoryAccount, ReadMemory, Reservation};
pub use options::ReadOptions;
pub(crate) use options::check_not_trimmed;
pub use stream::{Chunk, RecordStream};

/// About how many bytes of records a chunk holds at most.
const CHUNK_BYTES: u64 = 512 << 10;

/// What all the reads of a store share.
pub(crate) struct Reads {
    pub memory: ReadMemory,
    downloader: Downloader,
    buffer_reader: BufferReader,
}

impl Reads {
    pub fn new(buffer: Arc<dyn Buffer>, bucket: Arc<dyn Bucket>, max_memory: u64) -> Self {
        Self {
            memory: ReadMemory::new(max_memory),
            downloader: Downloader::new(bucket),
            buffer_reader: BufferReader::new(buffer),
        }
    }
}
