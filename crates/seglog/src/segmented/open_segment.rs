//! A segment that is being written, by the writer or by compaction.

use std::sync::Arc;

use super::{
    directory::{Directory, Handle, segment_name},
    outline::Outline,
    reader::SegmentReader,
    segment::{Claim, Segment, store_index},
};
use crate::{
    Access, Result,
    format::{
        frame::{Frames, Place},
        manifest::ActiveMark,
        segment::{HEADER_LEN, Origin, encode_header},
    },
};

pub struct OpenSegment {
    pub claim: Arc<Claim>,
    pub file: Arc<Handle>,
    /// Of the frames that count. A failed write may have left more in the file.
    pub outline: Outline,
    pub synced: u64,
    /// The file is no longer than this.
    pub allocated: u64,
}

impl OpenSegment {
    /// Starts a segment. Its file is removed again unless the manifest comes to list it.
    pub fn create(directory: &Arc<Directory>, id: u64, origin: Origin) -> Result<Self> {
        let claim = Claim::new(directory, id, false);
        let file = directory.open(&segment_name(id), Access::Create)?;
        file.write(&encode_header(id, origin), 0)?;
        Ok(Self {
            claim,
            file: Arc::new(file),
            outline: Outline::new(id),
            synced: 0,
            allocated: HEADER_LEN,
        })
    }

    pub fn len(&self) -> u64 {
        self.outline.extent.len
    }

    /// Writes `frames` after those that count. They count once they are accepted.
    pub fn write(&mut self, frames: &mut Frames) -> Result<()> {
        let (segment, mut position) = (self.claim.id, self.len());
        frames.stamp(Place { segment, position }, self.synced);
        self.allocated = self.allocated.max(position + frames.len() as u64);
        frames.write_out(|bytes| {
            self.file.write(bytes, position)?;
            position += bytes.len() as u64;
            Ok(())
        })
    }

    pub fn accept(&mut self, frames: &Frames) -> Result<()> {
        let accepted = frames
            .iter()
            .try_for_each(|(frame, tail_len)| self.outline.add(frame, tail_len));
        accepted.map_err(|flaw| flaw.at(&self.file.path, self.len()))
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.synced < self.len() {
            self.file.sync()?;
            self.synced = self.len();
        }
        Ok(())
    }

    /// Durably makes the file hold the frames that count and nothing else.
    pub fn settle(&mut self) -> Result<()> {
        if self.allocated > self.len() || self.synced < self.len() {
            self.cut_and_sync()?;
        }
        Ok(())
    }

    fn cut_and_sync(&mut self) -> Result<()> {
        if self.allocated > self.len() {
            self.file.truncate(self.len())?;
        }
        self.file.sync()?;
        (self.allocated, self.synced) = (self.len(), self.len());
        Ok(())
    }

    /// Like `settle`, where a sync may have failed. The system then treats pages as saved that
    /// are not, and only writing them again gets them to the disk.
    pub fn settle_after_failure(&mut self) -> Result<()> {
        let (file, unsynced) = (&self.file, self.synced..self.len());
        let mut reader = SegmentReader::new(Arc::clone(file), self.claim.id, unsynced.end);
        reader.seek(unsynced.start);
        while reader.next_frame()?.is_some() {}
        file.for_each_chunk(unsynced, |position, chunk| file.write(chunk, position))?;
        // Even if it looks settled: a process that was killed may have cut it, and not synced that.
        self.cut_and_sync()
    }

    pub fn store_index(&self) {
        let sections = self.outline.index_sections();
        store_index(&self.claim.directory, &self.outline.extent, &sections);
    }

    pub fn mark(&self) -> ActiveMark {
        ActiveMark {
            id: self.claim.id,
            synced: self.synced,
        }
    }

    pub fn snapshot(&self) -> Segment {
        Segment {
            claim: Arc::clone(&self.claim),
            extent: self.outline.extent,
            active_points: Some(Arc::clone(&self.outline.points)),
        }
    }
}
