//! Filling a new segment with entries that are already committed.

use super::open_segment::OpenSegment;
use crate::{Entry, Result, format::frame::Frames};

const WRITE_BYTES: usize = 256 << 10;
/// Syncing in steps keeps a copy from holding up the writer's syncs for long.
const SYNC_BYTES: u64 = 2 << 20;

pub struct Copier {
    segment: OpenSegment,
    frames: Frames,
}

impl Copier {
    pub fn new(segment: OpenSegment) -> Self {
        Self {
            segment,
            frames: Frames::default(),
        }
    }

    /// Adds an entry, whose number must be above the last one's.
    pub fn push(&mut self, entry: Entry<'_>) -> Result<()> {
        self.frames.push(entry);
        // The copy takes effect as a whole, so each frame can stand on its own.
        if self.frames.frame_is_full() {
            self.frames.end_batch();
            if self.frames.len() >= WRITE_BYTES {
                self.write()?;
            }
        }
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        self.segment.write(&mut self.frames)?;
        self.segment.accept(&self.frames)?;
        self.frames.clear();
        if self.segment.len() - self.segment.synced >= SYNC_BYTES {
            self.segment.sync()?;
        }
        Ok(())
    }

    /// The segment, synced and indexed, for the manifest to list.
    pub fn finish(mut self) -> Result<OpenSegment> {
        self.frames.end_batch();
        self.write()?;
        self.segment.sync()?;
        self.segment.store_index();
        Ok(self.segment)
    }
}
