//! Which segments make up the log: on disk in the manifest, and in memory for readers.
//!
//! A change is durable before any reader sees it, and before any file is removed for it.

use std::{
    collections::BTreeMap,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};

use super::{
    directory::{Directory, MANIFEST, NEXT_MANIFEST},
    open_segment::OpenSegment,
    scan::Scan,
    segment::{Claim, Segment},
};
use crate::{
    Access, Error, Result, Seq,
    format::{
        manifest::Manifest,
        segment::{Extent, Origin},
    },
};

pub struct Catalog {
    pub directory: Arc<Directory>,
    /// Held while the manifest is written.
    editor: Mutex<Editor>,
    /// Never held across I/O.
    view: Mutex<View>,
    committed: Condvar,
    last_id: AtomicU64,
}

#[derive(Default)]
struct Editor {
    /// A change failed so late that the disk may have it, though memory does not.
    in_doubt: bool,
    /// The segments that such changes added.
    maybe_listed: Vec<Arc<Claim>>,
}

pub struct View {
    /// As on disk, but with `last_committed` and the active segment's mark kept up to date.
    pub manifest: Manifest,
    claims: BTreeMap<u64, Arc<Claim>>,
    active: Option<Segment>,
    closed: bool,
}

impl View {
    pub fn size(&self) -> u64 {
        let active = self.active.iter().map(|segment| &segment.extent);
        let extents = self.manifest.sealed.iter().chain(active);
        extents.map(|extent| extent.len).sum()
    }

    pub fn sealed_segment(&self, extent: &Extent) -> Segment {
        Segment {
            claim: Arc::clone(&self.claims[&extent.id]),
            extent: *extent,
            active_points: None,
        }
    }
}

impl Catalog {
    pub fn new(
        directory: Arc<Directory>,
        manifest: Manifest,
        active: Option<&OpenSegment>,
    ) -> Self {
        let claim = |extent: &Extent| (extent.id, Claim::new(&directory, extent.id, true));
        let mut claims: BTreeMap<_, _> = manifest.sealed.iter().map(claim).collect();
        claims.extend(active.map(|active| (active.claim.id, Arc::clone(&active.claim))));
        let catalog = Self {
            directory,
            editor: Mutex::default(),
            committed: Condvar::new(),
            last_id: AtomicU64::new(manifest.last_id),
            view: Mutex::new(View {
                manifest,
                claims,
                active: None,
                closed: false,
            }),
        };
        active.inspect(|active| catalog.publish(active));
        catalog
    }

    pub fn look<R>(&self, look: impl FnOnce(&View) -> R) -> R {
        look(&self.view.lock())
    }

    pub fn create_segment(&self, origin: Origin) -> Result<OpenSegment> {
        let id = self.last_id.fetch_add(1, Relaxed).wrapping_add(1);
        OpenSegment::create(&self.directory, id, origin)
    }

    /// Shows readers what has been accepted in the active segment.
    pub fn publish(&self, active: &OpenSegment) {
        let view = &mut *self.view.lock();
        view.active = Some(active.snapshot());
        view.manifest.active = Some(active.mark());
        view.manifest.last_committed = view.manifest.last_committed.max(active.outline.extent.last);
        self.committed.notify_all();
    }

    /// Durably changes the manifest. `added` is the segment, if any, that `change` lists anew.
    ///
    /// Only the holder of the writer may change which segment is active.
    pub fn edit(
        &self,
        added: Option<&Arc<Claim>>,
        change: impl FnOnce(&mut Manifest),
    ) -> Result<()> {
        let mut editor = self.editor.lock();
        let mut manifest = self.view.lock().manifest.clone();
        manifest.last_id = self.last_id.load(Relaxed);
        change(&mut manifest);

        prepare_manifest(&self.directory, &manifest)?;
        if let Some(claim) = added {
            // A name must be durable before a manifest that lists it can be.
            self.directory.sync()?;
            claim.set_listed(true);
        }
        if let Err(error) = install_manifest(&self.directory) {
            editor.in_doubt = true;
            editor.maybe_listed.extend(added.cloned());
            return Err(error);
        }

        let mut unlisted = std::mem::take(&mut *editor).maybe_listed;
        unlisted.extend(self.show(manifest, added));
        // Removing large files is slow, and must not hold up the writer's next edit.
        drop(editor);
        unlisted.iter().for_each(|claim| claim.set_listed(false));
        Ok(())
    }

    /// Makes `manifest` the view. Returns the claims of the segments that it no longer lists.
    fn show(&self, mut manifest: Manifest, added: Option<&Arc<Claim>>) -> Vec<Arc<Claim>> {
        let view = &mut *self.view.lock();
        // The writer may have gone on while the manifest was written.
        manifest.last_committed = view.manifest.last_committed;
        if manifest.active.map(|mark| mark.id) == view.manifest.active.map(|mark| mark.id) {
            manifest.active = view.manifest.active;
        } else {
            view.active = None;
        }
        let mut claims = std::mem::take(&mut view.claims);
        claims.extend(added.map(|claim| (claim.id, Arc::clone(claim))));
        view.claims = manifest
            .ids()
            .filter_map(|id| claims.remove_entry(&id))
            .collect();
        view.manifest = manifest;
        claims.into_values().collect()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.editor.lock().in_doubt
    }

    /// Starts a read of what is committed in `range` now.
    pub fn scan(&self, range: RangeInclusive<Seq>) -> Result<Scan> {
        let view = self.view.lock();
        if view.closed {
            return Err(Error::closed());
        }
        let (from, to) = (view.manifest.start.max(*range.start()), *range.end());
        let sealed = &view.manifest.sealed;
        let sealed = sealed[sealed.partition_point(|extent| extent.last < from)..].iter();
        let sealed = sealed.take_while(|extent| extent.first <= to);
        let active = view
            .active
            .iter()
            .filter(|active| active.extent.first <= to);
        let segments = sealed
            .map(|extent| view.sealed_segment(extent))
            .chain(active.cloned());
        Ok(Scan::new(segments.collect(), from..=to))
    }

    pub fn wait_for(&self, seq: Seq, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        let mut view = self.view.lock();
        while !view.closed {
            let reached = view.manifest.last_committed >= seq.max(Seq::FIRST);
            let left = timeout.saturating_sub(start.elapsed());
            if reached || left.is_zero() {
                return Ok(reached);
            }
            self.committed.wait_for(&mut view, left);
        }
        Err(Error::closed())
    }

    pub fn close(&self) {
        self.view.lock().closed = true;
        self.committed.notify_all();
        self.directory.release();
    }
}

/// Writes the next manifest, which has no effect yet.
pub fn prepare_manifest(directory: &Directory, manifest: &Manifest) -> Result<()> {
    let file = directory.open(NEXT_MANIFEST, Access::Create)?;
    file.write(&manifest.encode(), 0)?;
    file.sync()
}

pub fn install_manifest(directory: &Directory) -> Result<()> {
    directory.rename(NEXT_MANIFEST, MANIFEST)?;
    directory.sync()
}
