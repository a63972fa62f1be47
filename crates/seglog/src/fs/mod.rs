//! The file system under a [`SegmentedLog`](crate::SegmentedLog).

#[cfg(feature = "simulation")]
mod faulty;
mod os;
mod os_lock;

use std::{io, path::Path};

#[cfg(feature = "simulation")]
pub use faulty::{Fault, FaultyFileSystem};
pub use os::OsFileSystem;

/// How a file is opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(
    clippy::exhaustive_enums,
    reason = "a file system must serve every one"
)]
pub enum Access {
    /// To read a file that exists.
    Read,
    /// To read and write a file that exists.
    Write,
    /// To read and write a file that is first created, or emptied.
    Create,
}

/// Every call that the log makes on directories.
///
/// A change to a directory may be lost in a power cut until [`sync_dir`](Self::sync_dir) has
/// succeeded on it. What is missing is [`io::ErrorKind::NotFound`].
#[expect(clippy::missing_errors_doc, reason = "the trait states them once")]
pub trait FileSystem: Send + Sync {
    /// Creates `dir` and its parents, where they are missing.
    fn create_dir_all(&self, dir: &Path) -> io::Result<()>;

    /// The names in `dir`, in any order. Those that are not UTF-8 may be left out.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;

    /// Opens a file.
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>>;

    /// Gives a file another name in its directory, in one step, replacing whatever had that name.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes the names in `dir` durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;

    /// Holds `dir` until the result is dropped or the process ends.
    /// Fails with [`io::ErrorKind::WouldBlock`] if it is held already.
    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Send + Sync>>;

    /// Like [`lock`](Self::lock), for a holder that only reads. It should change nothing in `dir`.
    fn lock_to_read(&self, dir: &Path) -> io::Result<Box<dyn Send + Sync>> {
        self.lock(dir)
    }
}

/// Every call that the log makes on an open file.
///
/// A write that fails may have been done in part. Until [`sync`](Self::sync) has succeeded, a
/// power cut may lose any part of a change, but it leaves the file's other bytes as they were.
#[expect(clippy::missing_errors_doc, reason = "the trait states them once")]
pub trait File: Send + Sync {
    /// Fills `buffer` from `position`, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()>;

    /// Writes all of `bytes` at `position`.
    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()>;

    /// The file's length.
    fn size(&self) -> io::Result<u64>;

    /// Cuts the file, or extends it with zeros.
    fn set_size(&self, size: u64) -> io::Result<()>;

    /// Makes the contents and length durable. If it fails, what was written before it may
    /// never reach the disk, even though it can be read and a later sync succeeds.
    fn sync(&self) -> io::Result<()>;
}
