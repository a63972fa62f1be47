//! Writing to the active segment, and moving on to the next.

use super::{Options, SyncMode, catalog::Catalog, open_segment::OpenSegment};
use crate::{
    Error, ErrorKind, Result, Seq,
    format::{frame::Frames, segment::Origin},
};

/// A sync that grows a file must save the file's length too, which costs more than writing this
/// many bytes twice. Writes up to this size go to blocks that were filled with zeros before.
const SMALL_WRITE: usize = 32 << 10;
/// A process that writes only a few times would gain nothing from that.
const SMALL_WRITES_BEFORE_WRITING_AHEAD: u64 = 8;
/// A step has room for as many small writes as there have been, counting each as at least this
/// long. It is at most `ZEROS`, which takes about 1 ms.
const SHORTEST_WRITE: u64 = 512;
static ZEROS: [u8; 256 << 10] = [0; _];

pub struct Appender {
    /// None until there is something to write.
    pub active: Option<OpenSegment>,
    /// Set where a failure leaves the disk in a state that only `resume` puts right.
    pub failure: Option<Error>,
    /// Whether closing has anything to record.
    unmarked: bool,
    small_writes: u64,
    segment_bytes: u64,
    sync_each: bool,
}

impl Appender {
    pub fn new(active: Option<OpenSegment>, unmarked: bool, options: &Options) -> Self {
        Self {
            active,
            failure: None,
            unmarked,
            small_writes: 0,
            segment_bytes: options.segment_bytes,
            sync_each: options.sync == SyncMode::Always,
        }
    }

    /// Runs a step after whose failure nothing more may be written.
    fn critical(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        step(self).inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// Commits `frames`.
    pub fn append(&mut self, frames: &mut Frames, catalog: &Catalog) -> Result<()> {
        self.critical(|appender| {
            if frames.len() == 0 {
                return Ok(());
            }
            appender.unmarked = true;
            let is_full = |active: &OpenSegment| {
                active.len() >= appender.segment_bytes && active.outline.extent.entries > 0
            };
            if appender.active.as_ref().is_none_or(is_full) {
                appender.replace_active(true, catalog)?;
            }
            appender.write(frames, catalog)
        })
    }

    fn write(&mut self, frames: &mut Frames, catalog: &Catalog) -> Result<()> {
        let active = self.active.as_mut().ok_or_else(Error::closed)?;
        let end = active.len() + frames.len() as u64;
        active.write(frames)?;
        if self.sync_each {
            let is_small = frames.len() <= SMALL_WRITE;
            self.small_writes = if is_small {
                self.small_writes + 1
            } else {
                self.small_writes / 2
            };
            if is_small
                && end == active.allocated
                && self.small_writes >= SMALL_WRITES_BEFORE_WRITING_AHEAD
            {
                let each = SHORTEST_WRITE.max(frames.len() as u64);
                let step = (self.small_writes * each).min(ZEROS.len() as u64);
                let step = step.min(self.segment_bytes.saturating_sub(end));
                if !write_ahead(active, step) {
                    self.small_writes = 0;
                }
            }
            active.file.sync()?;
            active.synced = end;
        }
        active.accept(frames)?;
        catalog.publish(active);
        Ok(())
    }

    pub fn sync(&mut self, catalog: &Catalog) -> Result<()> {
        self.critical(|appender| {
            if let Some(active) = &mut appender.active {
                active.sync()?;
                catalog.publish(active);
            }
            Ok(())
        })
    }

    /// Seals the active segment. The next one is started by the next write.
    pub fn seal(&mut self, catalog: &Catalog) -> Result<()> {
        if self.active.is_none() {
            return Ok(());
        }
        self.replace_active(false, catalog)
    }

    fn replace_active(&mut self, start_next: bool, catalog: &Catalog) -> Result<()> {
        self.critical(|appender| appender.active.as_mut().map_or(Ok(()), OpenSegment::settle))?;
        let mut next = None;
        if start_next {
            next.insert(catalog.create_segment(Origin::Writer)?)
                .sync()?;
        }
        let finished = self.active.as_ref();
        let finished = finished.filter(|active| active.outline.extent.entries > 0);
        finished.inspect(|active| active.store_index());
        let edited = catalog.edit(next.as_ref().map(|next| &next.claim), |manifest| {
            manifest
                .sealed
                .extend(finished.map(|active| active.outline.extent));
            manifest.active = next.as_ref().map(OpenSegment::mark);
        });
        match &edited {
            Ok(()) => self.active = next,
            // If the disk has this segment as sealed, anything added to it would be lost.
            Err(error) if catalog.is_in_doubt() => self.failure = Some(error.clone()),
            Err(_) => {}
        }
        edited
    }

    /// Durably removes what failed writes left behind. `last_assigned` is their highest number.
    pub fn resume(&mut self, last_assigned: Seq, catalog: &Catalog) -> Result<()> {
        if let Some(active) = &mut self.active {
            active.settle_after_failure()?;
        }
        self.mark(last_assigned, catalog)?;
        (self.failure, self.small_writes) = (None, 0);
        Ok(())
    }

    pub fn close(&mut self, last_assigned: Seq, catalog: &Catalog) -> Result<()> {
        if self.failure.is_some() {
            return self.resume(last_assigned, catalog);
        }
        if let Some(active) = &mut self.active {
            active.settle()?;
        }
        if !self.unmarked {
            return Ok(());
        }
        match self.mark(last_assigned, catalog) {
            // Every entry is durable; the next opening only has less to check them against.
            Err(error) if error.kind() == ErrorKind::DiskFull => Ok(()),
            other => other,
        }
    }

    /// Records in the manifest that all of the active segment is synced.
    fn mark(&mut self, last_assigned: Seq, catalog: &Catalog) -> Result<()> {
        self.active
            .as_ref()
            .inspect(|active| catalog.publish(active));
        catalog.edit(None, |manifest| manifest.last_assigned = last_assigned)?;
        self.unmarked = false;
        Ok(())
    }
}

/// Extends the file by `step` zeros, and says whether that worked.
fn write_ahead(active: &mut OpenSegment, step: u64) -> bool {
    let end = active.allocated;
    active.allocated += step;
    let written = active.file.write(&ZEROS[..step as usize], end).is_ok();
    // On a full disk, the last free blocks are needed for better things.
    if !written && active.file.truncate(end).is_ok() {
        active.allocated = end;
    }
    written
}
