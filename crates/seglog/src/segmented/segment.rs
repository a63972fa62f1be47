//! A segment as readers see it: its files, which last as long as they are used, and its index.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{
    directory::{Directory, Handle, index_name, segment_name},
    outline::Points,
    reader::SegmentReader,
};
use crate::{
    Access, Error, ErrorKind, Result,
    format::{
        Flaw,
        index::{self, Location, Section, Sections},
        segment::{self, Extent, Origin},
    },
};

/// A claim on a segment's files. If the manifest does not list them, they go with the last claim.
pub struct Claim {
    pub directory: Arc<Directory>,
    pub id: u64,
    listed: AtomicBool,
}

impl Claim {
    pub fn new(directory: &Arc<Directory>, id: u64, listed: bool) -> Arc<Self> {
        Arc::new(Self {
            directory: Arc::clone(directory),
            id,
            listed: AtomicBool::new(listed),
        })
    }

    pub fn set_listed(&self, listed: bool) {
        self.listed.store(listed, Relaxed);
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if !*self.listed.get_mut() {
            self.directory.open_segments.remove(self.id);
            self.directory.points.remove(self.id);
            self.directory.discard(&index_name(self.id));
            self.directory.discard(&segment_name(self.id));
        }
    }
}

/// A segment's committed entries at one moment.
#[derive(Clone)]
pub struct Segment {
    pub claim: Arc<Claim>,
    pub extent: Extent,
    /// The index of a segment that was active at that moment, and so had none on disk.
    pub active_points: Option<Points>,
}

impl Segment {
    pub fn reader(&self) -> Result<SegmentReader> {
        let (directory, id) = (&self.claim.directory, self.extent.id);
        let open = || {
            directory
                .open(&segment_name(id), Access::Read)
                .map(Arc::new)
        };
        let file = directory.open_segments.get(id, open)?;
        Ok(SegmentReader::new(file, id, self.extent.len))
    }

    pub fn points(&self) -> Result<Points> {
        if let Some(points) = &self.active_points {
            return Ok(Arc::clone(points));
        }
        self.claim.directory.points.get(self.extent.id, || {
            let points = index::decode_points(&self.index(Section::Points)?);
            Ok(Arc::new(
                points.map_err(|flaw| self.index_error(flaw))?.into(),
            ))
        })
    }

    /// A section of a sealed segment's index, which is rebuilt if it is missing, stale or damaged.
    pub fn index(&self, section: Section) -> Result<Vec<u8>> {
        match self.stored_index(section) {
            Err(error) if error.kind() == ErrorKind::Damaged => {
                let mut sections = self.rebuild_index()?;
                Ok(std::mem::take(&mut sections[section as usize]))
            }
            other => other,
        }
    }

    pub fn index_error(&self, flaw: Flaw) -> Error {
        let path = self.claim.directory.path.join(index_name(self.extent.id));
        flaw.at(&path, 0)
    }

    fn stored_index(&self, section: Section) -> Result<Vec<u8>> {
        let name = index_name(self.extent.id);
        let file = self.claim.directory.open(&name, Access::Read)?;
        let mut header = [0; index::HEADER_LEN];
        file.read(&mut header, 0)?;
        let location = Location::decode(&header, section).map_err(|f| self.index_error(f))?;
        let bytes = file.read_range(location.bytes.clone())?;
        let checked = location.check(&self.extent, &bytes);
        checked.map_err(|flaw| self.index_error(flaw))?;
        Ok(bytes)
    }

    fn rebuild_index(&self) -> Result<Sections> {
        let directory = &self.claim.directory;
        let outline = self.reader()?.outline()?;
        if outline.extent != self.extent {
            let path = directory.path.join(segment_name(self.extent.id));
            return Err(NOT_AS_LISTED.at(&path, 0));
        }
        let sections = outline.index_sections();
        store_index(directory, &self.extent, &sections);
        Ok(sections)
    }
}

pub const NOT_AS_LISTED: Flaw = Flaw::Damaged("it does not hold what the manifest lists for it");

/// Writes an index. It needs neither a sync nor success, because it can be rebuilt.
pub fn store_index(directory: &Directory, extent: &Extent, sections: &Sections) {
    if directory.is_writable() {
        let file = directory.open(&index_name(extent.id), Access::Create);
        let _ = file.and_then(|file| file.write(&index::encode(extent, sections), 0));
    }
}

/// Checks that `file` begins as segment `id` should.
pub fn check_header(file: &Handle, id: u64) -> Result<Origin> {
    let mut header = [0; segment::HEADER_LEN as usize];
    file.read(&mut header, 0)?;
    segment::decode_header(&header, id).map_err(|flaw| flaw.at(&file.path, 0))
}
