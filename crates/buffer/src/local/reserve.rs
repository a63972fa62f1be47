//! Disk space that is held back, so that a full disk can still seal, commit and empty.
//!
//! Pushes are taken only while the reserve is held. When the disk fills, it is released for the work
//! that drains the buffer, and pushes are refused until it can be held again.

#[cfg(not(bucketlog_interleave))]
use std::sync::atomic::AtomicBool;
use std::{
    fs::{self, File},
    io::{self, Read},
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
};

use bucketlog_types::{Error, ErrorKind, Result};
use parking_lot::Mutex;
#[cfg(bucketlog_interleave)]
use parking_lot::scheduled_std::sync::atomic::AtomicBool;

/// Something that takes up room on the log's disk and can give it back. Both calls may block.
pub trait Reserve: Send + Sync {
    /// Takes up the room.
    ///
    /// # Errors
    ///
    /// It must fail with [`io::ErrorKind::StorageFull`] unless as much again stays free, or it
    /// would take back at once what it has just released.
    fn hold(&self) -> io::Result<()>;

    /// Gives the room back, if it is held, also by an earlier process.
    fn release(&self);
}

/// A file of zeros.
pub(super) struct FileReserve(pub PathBuf);

impl FileReserve {
    const BYTES: u64 = 2 << 20;

    fn write(&self) -> io::Result<()> {
        let mut file = io::BufWriter::with_capacity(256 << 10, File::create(&self.0)?);
        io::copy(&mut io::repeat(0).take(2 * Self::BYTES), &mut file)?;
        file.into_inner()?.set_len(Self::BYTES)
    }
}

impl Reserve for FileReserve {
    fn hold(&self) -> io::Result<()> {
        if fs::metadata(&self.0).is_ok_and(|file| file.len() == Self::BYTES) {
            return Ok(());
        }
        self.write().inspect_err(|_| self.release())
    }

    fn release(&self) {
        // If it cannot go, the write that needed its room reports the full disk.
        fs::remove_file(&self.0).ok();
    }
}

/// Whether the disk has room for pushes.
pub(super) struct DiskSpace {
    reserve: Option<Arc<dyn Reserve>>,
    held: AtomicBool,
    full: AtomicBool,
    changing: Mutex<()>,
}

impl DiskSpace {
    pub fn new(reserve: Option<Arc<dyn Reserve>>) -> Self {
        Self {
            reserve,
            held: AtomicBool::new(false),
            full: AtomicBool::new(false),
            changing: Mutex::new(()),
        }
    }

    pub fn is_held(&self) -> bool {
        self.held.load(Ordering::SeqCst)
    }

    /// Whether the disk has been found full since the reserve was last held.
    pub fn is_full(&self) -> bool {
        self.full.load(Ordering::SeqCst)
    }

    pub fn note_full(&self) {
        self.full.store(true, Ordering::SeqCst);
        self.held.store(false, Ordering::SeqCst);
    }

    /// Blocks.
    pub fn hold(&self) -> Result<()> {
        let _changing = self.changing.lock();
        if self.is_held() {
            return Ok(());
        }
        if let Some(reserve) = &self.reserve {
            if self.is_full() {
                // A reserve that is still there would be held without showing that there is room.
                reserve.release();
            }
            reserve.hold().map_err(|cause| {
                match Error::io("cannot hold back disk space", &cause) {
                    error if error.kind() == ErrorKind::Full => {
                        self.note_full();
                        disk_full()
                    }
                    error => error,
                }
            })?;
        }
        self.full.store(false, Ordering::SeqCst);
        self.held.store(true, Ordering::SeqCst);
        Ok(())
    }

    /// Blocks.
    pub fn release(&self) {
        let _changing = self.changing.lock();
        self.held.store(false, Ordering::SeqCst);
        self.reserve.iter().for_each(|reserve| reserve.release());
    }

    /// Blocks.
    pub fn release_if_full(&self) {
        if self.is_full() {
            self.release();
        }
    }
}

pub(super) fn disk_full() -> Error {
    Error::new(
        ErrorKind::Full,
        "the buffer's disk is full; free some space, or wait for uploads to drain it",
    )
}
