//! Opening: checking the files against the manifest, and telling a torn tail from damage.

use std::{collections::BTreeSet, fmt, ops::Range, path::PathBuf, sync::Arc};

use super::{
    Options,
    appender::Appender,
    catalog::{Catalog, install_manifest, prepare_manifest},
    directory::{
        Directory, Handle, MANIFEST, NEXT_MANIFEST, has_log, id_in, index_name, no_log,
        segment_name,
    },
    open_segment::OpenSegment,
    outline::Outline,
    reader::SegmentReader,
    segment::{Claim, check_header},
};
use crate::{
    Access, Error, ErrorKind, Result,
    format::{
        Flaw,
        manifest::{ActiveMark, Manifest},
        segment::{Extent, HEADER_LEN, Origin},
    },
};

/// The remains of a write that a crash interrupted before it was synced.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TornTail {
    /// The segment that ended with it.
    pub file: PathBuf,
    /// Where in that file it lay.
    pub bytes: Range<u64>,
    /// A copy of those bytes, unless the disk was full or the log is only being read.
    pub kept_in: Option<PathBuf>,
}

impl fmt::Display for TornTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (file, Range { start, end }) = (self.file.display(), &self.bytes);
        let len = end - start;
        write!(
            f,
            "{file} had an unfinished write of {len} bytes at byte {start}"
        )?;
        match &self.kept_in {
            Some(copy) => write!(f, ", which is kept in {}", copy.display()),
            None => Ok(()),
        }
    }
}

pub fn recover(
    directory: Arc<Directory>,
    options: &Options,
) -> Result<(Catalog, Appender, Option<TornTail>)> {
    let names = directory.list()?;
    let mut manifest = match read_manifest(&directory, &names) {
        Err(error)
            if error.kind() == ErrorKind::NotFound && options.create && !options.read_only =>
        {
            create(&directory)?
        }
        other => other?,
    };
    for extent in &manifest.sealed {
        check_sealed(
            &directory.open(&segment_name(extent.id), Access::Read)?,
            extent,
        )?;
    }
    let segment_ids = || names.iter().filter_map(|name| id_in(name, segment_name));
    for id in segment_ids().filter(|&id| id > manifest.last_id) {
        check_not_newer(&directory, id)?;
    }
    manifest.last_id = segment_ids().fold(manifest.last_id, u64::max);
    let found = manifest.active.map(|mark| read_active(&directory, mark));
    let (mut active, mut torn) = found
        .transpose()?
        .map_or((None, None), |(a, t)| (Some(a), t));

    // Only now that all is known to be sound is anything changed.
    if !options.read_only {
        // A killed process may have replaced the manifest without making that durable.
        directory.sync()?;
        discard_leftovers(&directory, &names, &manifest);
        if let Some(active) = &mut active {
            keep_torn_tail(&directory, &active.file, &mut torn)?;
            active.settle_after_failure()?;
        }
    }
    let unmarked = active.as_ref().map(OpenSegment::mark) != manifest.active;
    let catalog = Catalog::new(directory, manifest, active.as_ref());
    Ok((catalog, Appender::new(active, unmarked, options), torn))
}

/// Reads the manifest of a directory that holds `names`; `NotFound` if that is no log at all.
pub fn read_manifest(directory: &Directory, names: &[String]) -> Result<Manifest> {
    if !has_log(names) {
        return Err(no_log(&directory.path));
    }
    let file = directory.open(MANIFEST, Access::Read)?;
    Manifest::decode(&file.read_range(0..file.size()?)?).map_err(|flaw| flaw.at(&file.path, 0))
}

fn create(directory: &Directory) -> Result<Manifest> {
    let manifest = Manifest::default();
    directory.sync_ancestors()?;
    prepare_manifest(directory, &manifest)?;
    install_manifest(directory)?;
    Ok(manifest)
}

fn check_sealed(file: &Handle, extent: &Extent) -> Result<()> {
    check_header(file, extent.id)?;
    let size = file.size()?;
    match size.cmp(&extent.len) {
        std::cmp::Ordering::Equal => Ok(()),
        std::cmp::Ordering::Less => Err(CUT.at(&file.path, size)),
        std::cmp::Ordering::Greater => {
            Err(Flaw::Damaged("it has grown since it was sealed").at(&file.path, extent.len))
        }
    }
}

pub const CUT: Flaw = Flaw::Damaged("it ends before the end of what was synced");

/// Makes sure that a segment of which the manifest knows nothing holds no committed entry.
pub fn check_not_newer(directory: &Directory, id: u64) -> Result<()> {
    let file = directory.open(&segment_name(id), Access::Read)?;
    match check_header(&file, id) {
        Ok(Origin::Writer) if file.size()? > HEADER_LEN => {
            let (manifest, path) = (directory.path.join(MANIFEST), file.path.display());
            Err(Error::damaged(format!(
                "{} is older than {path}",
                manifest.display()
            )))
        }
        Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
        _ => Ok(()),
    }
}

/// Reads the active segment up to its last whole batch, and changes nothing.
pub fn read_active(
    directory: &Arc<Directory>,
    mark: ActiveMark,
) -> Result<(OpenSegment, Option<TornTail>)> {
    let access = if directory.is_writable() {
        Access::Write
    } else {
        Access::Read
    };
    let file = Arc::new(directory.open(&segment_name(mark.id), access)?);
    check_header(&file, mark.id)?;
    let size = file.size()?;
    let mut reader = SegmentReader::new(Arc::clone(&file), mark.id, size);
    let mut outline = Outline::new(mark.id);
    let (mut whole, mut synced) = (HEADER_LEN, mark.synced);
    let stop = loop {
        match reader.next_frame() {
            Ok(Some(header)) => {
                reader.add_frame_to(&mut outline)?;
                synced = synced.max(header.synced);
                if header.ends_batch() {
                    whole = reader.position();
                }
            }
            Ok(None) => break CUT.at(&file.path, size),
            Err(error) if error.kind() == ErrorKind::Damaged => break error,
            Err(error) => return Err(error),
        }
    };
    // If the manifest or any later frame says that this place had been synced, no crash tore it.
    while let Some(header) = reader.find_header()? {
        synced = synced.max(header.synced);
        reader.seek(reader.position() + 1);
    }
    if synced > whole {
        return Err(stop);
    }
    if outline.extent.len > whole {
        outline = SegmentReader::new(Arc::clone(&file), mark.id, whole).outline()?;
    }
    let torn = torn_tail(&file, whole..size)?;
    let active = OpenSegment {
        claim: Claim::new(directory, mark.id, true),
        file,
        outline,
        synced,
        allocated: size,
    };
    Ok((active, torn))
}

/// What lies in `tail`, apart from the zeros that were written ahead.
pub fn torn_tail(file: &Handle, tail: Range<u64>) -> Result<Option<TornTail>> {
    let mut bytes = tail.start..tail.start;
    file.for_each_chunk(tail, |position, chunk| {
        if let Some(last) = chunk.iter().rposition(|&byte| byte != 0) {
            bytes.end = position + last as u64 + 1;
        }
        Ok(())
    })?;
    Ok((!bytes.is_empty()).then(|| TornTail {
        file: file.path.clone(),
        bytes,
        kept_in: None,
    }))
}

fn keep_torn_tail(directory: &Directory, file: &Handle, torn: &mut Option<TornTail>) -> Result<()> {
    if let Some(torn) = torn {
        match directory.keep_aside(file, torn.bytes.clone(), "torn") {
            Ok(copy) => torn.kept_in = Some(copy),
            // A full disk is what tore it, and only an open log can free space.
            Err(error) if error.kind() == ErrorKind::DiskFull => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Removes what an interrupted compaction or change of segment left behind.
fn discard_leftovers(directory: &Directory, names: &[String], manifest: &Manifest) {
    let listed: BTreeSet<_> = manifest.ids().collect();
    for name in names {
        let id = id_in(name, segment_name).or_else(|| id_in(name, index_name));
        if name == NEXT_MANIFEST || id.is_some_and(|id| !listed.contains(&id)) {
            directory.discard(name);
        }
    }
}
