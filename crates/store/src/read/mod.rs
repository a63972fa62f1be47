//! The reader gives a range: from objects, on into the buffer, and on into pushes yet to come.

mod ahead;
mod buffered;
mod cursor;
mod download;
mod options;
mod stream;
mod tail;

use std::sync::Arc;

use bucketlog_buffer::Buffer;
use bucketlog_reporting::Reporting;
use buffered::BufferReader;
pub(crate) use download::Downloader;
pub use options::ReadOptions;
pub(crate) use options::check_not_trimmed;
pub use stream::{Chunk, RecordStream};

use crate::{Parts, schedule::Scheduler};

/// About how many bytes of records a chunk holds at most.
const CHUNK_BYTES: u64 = 512 << 10;

pub(crate) struct Reader {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    scheduler: Arc<Scheduler>,
    downloader: Downloader,
    buffer_reader: BufferReader,
}

impl Reader {
    pub fn new(parts: &Parts, scheduler: &Arc<Scheduler>) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            scheduler: Arc::clone(scheduler),
            downloader: Downloader::new(parts.read_only_bucket()),
            buffer_reader: BufferReader::new(Arc::clone(&parts.buffer)),
        }
    }
}
