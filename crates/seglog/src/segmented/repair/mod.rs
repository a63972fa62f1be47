//! Checking every byte of a log, and saving what can be saved of a damaged one.

mod salvage;
mod survey;

use std::{
    fmt,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    Options, SegmentedLog, TornTail,
    catalog::{install_manifest, prepare_manifest},
    copier::Copier,
    directory::{Directory, MANIFEST, id_in, index_name, segment_name},
    open_segment::OpenSegment,
    recovery::{check_not_newer, read_active, read_manifest},
};
use crate::{
    Access, Error, Result, Seq,
    format::{
        manifest::Manifest,
        segment::{Extent, HEADER_LEN, Origin},
    },
};
use survey::{Expected, Survey, damage_in};

/// What [`SegmentedLog::verify`] or [`SegmentedLog::repair`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inspection {
    /// The entries in whole, intact batches.
    pub entries: u64,
    /// Empty if the log is sound.
    pub damage: Vec<Damage>,
    /// What a crash left at the end. That is not damage, and opening deals with it.
    pub torn_tail: Option<TornTail>,
    /// Repair's copies of the files that it replaced.
    pub kept_aside: Vec<PathBuf>,
}

/// One damaged place, and what repair gives up for it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// What is wrong, and where.
    pub error: Error,
    /// The size of the batches that it touches.
    pub bytes: u64,
    /// The numbers that their entries can have had, ending in [`Seq::MAX`] if no end is known.
    pub seqs: Option<RangeInclusive<Seq>>,
}

impl Damage {
    fn without_entries(error: Error) -> Self {
        Self {
            error,
            bytes: 0,
            seqs: None,
        }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; repair gives up ", self.error.cause())?;
        let bytes = self.bytes;
        match self.seqs.clone().map(RangeInclusive::into_inner) {
            None => write!(f, "no entry"),
            Some((from, Seq::MAX)) => write!(f, "{bytes} bytes, with their entries from {from} on"),
            Some((from, to)) if from == to => write!(f, "{bytes} bytes, with entry {from}"),
            Some((from, to)) => write!(f, "{bytes} bytes, with entries {from} to {to}"),
        }
    }
}

impl SegmentedLog {
    /// Reads all of the log in `dir`, which must not be open, and changes nothing.
    ///
    /// # Errors
    ///
    /// `NotFound`, `InUse`, `UnknownFormat` or `Io`. Damage is no error: it is in the
    /// [`Inspection`].
    pub fn verify(dir: impl AsRef<Path>, options: Options) -> Result<Inspection> {
        let (directory, _lock) = Directory::lock(dir.as_ref(), &options.read_only(true))?;
        Ok(Findings::gather(&directory)?.inspection)
    }

    /// Makes the log in `dir` sound again, by giving up the batches that [`verify`](Self::verify)
    /// names. Each file that it replaces is first copied to one whose name ends in `.damaged`.
    ///
    /// Where a put or a delete is given up, its key goes back to what it was before.
    ///
    /// # Errors
    ///
    /// Those of [`verify`](Self::verify), or `DiskFull`.
    pub fn repair(dir: impl AsRef<Path>, options: Options) -> Result<Inspection> {
        let options = options.create(false).read_only(false);
        let (directory, _lock) = Directory::lock(dir.as_ref(), &options)?;
        let findings = Findings::gather(&directory)?;
        if findings.inspection.damage.is_empty() {
            return Ok(findings.inspection);
        }
        findings.repair(&directory)
    }
}

struct Findings {
    inspection: Inspection,
    /// The old manifest, without the segments that are in `surveys`.
    manifest: Manifest,
    manifest_is_sound: bool,
    surveys: Vec<Survey>,
    names: Vec<String>,
}

impl Findings {
    fn gather(directory: &Arc<Directory>) -> Result<Self> {
        let names = directory.list()?;
        let present = || names.iter().filter_map(|name| id_in(name, segment_name));
        let read = damage_in(read_manifest(directory, &names))?;
        let mut manifest = read.clone().unwrap_or_default();
        let mut newer = present().filter(|&id| id > manifest.last_id);
        let trusted = read.and_then(|_| newer.try_for_each(|id| check_not_newer(directory, id)));
        let trusted = damage_in(trusted)?;
        manifest.last_id = present().fold(manifest.last_id, u64::max);

        let mut inspection = Inspection::default();
        let sealed = std::mem::take(&mut manifest.sealed);
        let mut expected: Vec<_> = sealed.iter().map(expect_sealed).collect();
        if let Err(error) = &trusted {
            inspection
                .damage
                .push(Damage::without_entries(error.clone()));
            expected = present()
                .map(|id| expect_open(id, HEADER_LEN, Seq::FIRST))
                .collect();
            manifest.active = None;
        } else if let Some(mark) = manifest.active {
            if let Ok((active, torn_tail)) = damage_in(read_active(directory, mark))? {
                inspection.entries = active.outline.extent.entries;
                inspection.torn_tail = torn_tail;
            } else {
                let lowest = sealed
                    .last()
                    .map_or(Seq::FIRST, |extent| extent.last.next());
                expected.push(expect_open(mark.id, mark.synced, lowest));
                manifest.active = None;
            }
        }
        let mut surveys = Vec::new();
        for expected in &expected {
            let survey = Survey::take(directory, expected)?;
            inspection.entries += survey.spans.iter().map(|span| span.entries).sum::<u64>();
            inspection.damage.extend_from_slice(&survey.damage);
            manifest.last_committed = manifest.last_committed.max(survey.highest);
            surveys.push(survey);
        }
        Ok(Self {
            inspection,
            manifest,
            manifest_is_sound: trusted.is_ok(),
            surveys,
            names,
        })
    }

    fn repair(mut self, directory: &Arc<Directory>) -> Result<Inspection> {
        let damaged = self
            .surveys
            .iter()
            .filter(|survey| !survey.damage.is_empty());
        let damaged = damaged.map(|survey| segment_name(survey.id));
        let damaged = damaged.chain((!self.manifest_is_sound).then(|| MANIFEST.into()));
        for name in damaged.filter(|name| self.names.contains(name)) {
            let file = directory.open(&name, Access::Read)?;
            let copy = directory.keep_aside(&file, 0..file.size()?, "damaged")?;
            self.inspection.kept_aside.push(copy);
        }

        let surveyed: Vec<_> = self.surveys.iter().map(|survey| survey.id).collect();
        let (mut manifest, mut copies) = (self.manifest, Vec::new());
        for group in overlapping(self.surveys) {
            if let [only] = &group[..]
                && let Some(extent) = only.sound
            {
                // If it was active, a killed process may have left it unsynced.
                directory
                    .open(&segment_name(extent.id), Access::Write)?
                    .sync()?;
                manifest.sealed.push(extent);
                continue;
            }
            manifest.last_id = manifest.last_id.saturating_add(1);
            let segment = OpenSegment::create(directory, manifest.last_id, Origin::Copy)?;
            let mut copier = Copier::new(segment);
            salvage::copy(directory, &group, &mut copier)?;
            let copy = copier.finish()?;
            manifest.sealed.push(copy.outline.extent);
            copies.push(copy.claim);
        }
        manifest.horizon.advance(manifest.last_committed);

        prepare_manifest(directory, &manifest)?;
        directory.sync()?;
        copies.iter().for_each(|claim| claim.set_listed(true));
        install_manifest(directory)?;
        for id in surveyed
            .into_iter()
            .filter(|&id| !manifest.ids().any(|kept| kept == id))
        {
            directory.discard(&index_name(id));
            directory.discard(&segment_name(id));
        }
        Ok(self.inspection)
    }
}

fn expect_sealed(extent: &Extent) -> Expected {
    Expected {
        id: extent.id,
        sealed: Some(*extent),
        min_len: extent.len,
        seqs: extent.first..=extent.last,
    }
}

fn expect_open(id: u64, min_len: u64, lowest: Seq) -> Expected {
    Expected {
        id,
        sealed: None,
        min_len,
        seqs: lowest..=Seq::MAX,
    }
}

/// The surveys that have anything to save, in order, grouped where their numbers overlap.
fn overlapping(mut surveys: Vec<Survey>) -> Vec<Vec<Survey>> {
    surveys.sort_by_key(Survey::seqs);
    let (mut groups, mut reached): (Vec<Vec<_>>, _) = (Vec::new(), Seq::default());
    for survey in surveys {
        let Some((first, last)) = survey.seqs() else {
            continue;
        };
        match groups.last_mut() {
            Some(group) if first <= reached => group.push(survey),
            _ => groups.push(vec![survey]),
        }
        reached = reached.max(last);
    }
    groups
}
