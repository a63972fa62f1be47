//! The log's directory: the names of its files, and calls whose errors name the file.

use std::{
    io,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{Options, cache::Cache, outline::Points};
use crate::{Access, Error, ErrorKind, File, FileSystem, Result, format::Flaw};

pub const MANIFEST: &str = "MANIFEST";
pub const NEXT_MANIFEST: &str = "MANIFEST.next";
const COPY_BYTES: u64 = 1 << 20;

pub fn segment_name(id: u64) -> String {
    format!("{id:010}.seg")
}

pub fn index_name(id: u64) -> String {
    format!("{id:010}.idx")
}

/// The id in `name`, if `name_of` would give that name.
pub fn id_in(name: &str, name_of: fn(u64) -> String) -> Option<u64> {
    let id = name.split_once('.')?.0.parse().ok()?;
    (name_of(id) == name).then_some(id)
}

/// Whether a directory with these names holds a log, or what is left of one.
pub fn has_log(names: &[String]) -> bool {
    let is_of_log = |name: &String| name == MANIFEST || id_in(name, segment_name).is_some();
    names.iter().any(is_of_log)
}

pub struct Directory {
    file_system: Arc<dyn FileSystem>,
    pub path: PathBuf,
    pub open_segments: Cache<Arc<Handle>>,
    pub points: Cache<Points>,
    /// False in a log that is read-only or closed, whose readers must leave the files alone.
    writable: AtomicBool,
}

impl Directory {
    /// Takes hold of the directory, until the second result is dropped.
    pub fn lock(path: &Path, options: &Options) -> Result<(Arc<Self>, Box<dyn Send + Sync>)> {
        let file_system = Arc::clone(&options.file_system);
        if options.create && !options.read_only {
            let created = file_system.create_dir_all(path);
            created.map_err(|cause| Error::io("create the directory", path, &cause))?;
        }
        let lock = if options.read_only {
            file_system.lock_to_read(path)
        } else if !options.create && file_system.list(path).is_ok_and(|names| !has_log(&names)) {
            // Locking would leave a file in a directory that was named by mistake.
            return Err(no_log(path));
        } else {
            file_system.lock(path)
        };
        let lock = lock.map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => no_log(path),
            io::ErrorKind::WouldBlock => {
                let path = path.display();
                let message =
                    format!("the log in {path} is in use; stop the process that has it open");
                Error::new(ErrorKind::InUse, message)
            }
            _ => Error::io("lock", path, &cause),
        })?;
        let directory = Self {
            file_system,
            path: path.into(),
            open_segments: Cache::new(),
            points: Cache::new(),
            writable: AtomicBool::new(!options.read_only),
        };
        Ok((Arc::new(directory), lock))
    }

    pub fn is_writable(&self) -> bool {
        self.writable.load(Relaxed)
    }

    pub fn release(&self) {
        self.writable.store(false, Relaxed);
        self.open_segments.clear();
        self.points.clear();
    }

    pub fn list(&self) -> Result<Vec<String>> {
        let listed = self.file_system.list(&self.path);
        let mut names = listed.map_err(|cause| Error::io("list", &self.path, &cause))?;
        names.sort_unstable();
        Ok(names)
    }

    /// Opens a file. One that should be there and is not counts as damage.
    pub fn open(&self, name: &str, access: Access) -> Result<Handle> {
        let path = self.path.join(name);
        match self.file_system.open(&path, access) {
            Ok(file) => Ok(Handle { file, path }),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound && access != Access::Create => {
                Err(Error::damaged(format!("{} is missing", path.display())))
            }
            Err(cause) => Err(Error::io("open", &path, &cause)),
        }
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        let from = self.path.join(from);
        let renamed = self.file_system.rename(&from, &self.path.join(to));
        renamed.map_err(|cause| Error::io("rename", &from, &cause))
    }

    /// Removes a file that the log does not need. If that fails, the next opening tries again.
    pub fn discard(&self, name: &str) {
        if self.is_writable() {
            let _ = self.file_system.remove(&self.path.join(name));
        }
    }

    pub fn sync(&self) -> Result<()> {
        let synced = self.file_system.sync_dir(&self.path);
        synced.map_err(|cause| Error::io("sync", &self.path, &cause))
    }

    /// Makes the way to a new log durable. Any directory on it may be as new as the log.
    pub fn sync_ancestors(&self) -> Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        for ancestor in self.path.ancestors().skip(1) {
            let is_working_dir = ancestor.as_os_str().is_empty();
            let dir = if is_working_dir {
                Path::new(".")
            } else {
                ancestor
            };
            if let Err(cause) = self.file_system.sync_dir(dir)
                // One that cannot be synced at all was not changed by this program.
                && !matches!(cause.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem)
            {
                return Err(Error::io("sync", dir, &cause));
            }
        }
        Ok(())
    }

    /// Durably copies `bytes` of `source` to a new file whose name ends in `label`.
    pub fn keep_aside(&self, source: &Handle, bytes: Range<u64>, label: &str) -> Result<PathBuf> {
        let taken = self.list()?;
        let stem = source.path.file_name().unwrap_or_default().display();
        let mut name = format!("{stem}.{}.{label}", bytes.start);
        for attempt in 2.. {
            if !taken.contains(&name) {
                break;
            }
            name = format!("{stem}.{}-{attempt}.{label}", bytes.start);
        }
        let copy = self.open(&name, Access::Create)?;
        let start = bytes.start;
        source
            .for_each_chunk(bytes, |position, chunk| copy.write(chunk, position - start))
            .and_then(|()| copy.sync())
            .and_then(|()| self.sync())
            .inspect_err(|_| self.discard(&name))?;
        Ok(copy.path)
    }
}

pub fn no_log(path: &Path) -> Error {
    let message = format!("there is no log in {}; check the path", path.display());
    Error::new(ErrorKind::NotFound, message)
}

/// An open file.
pub struct Handle {
    file: Box<dyn File>,
    pub path: PathBuf,
}

impl Handle {
    pub fn read(&self, buffer: &mut [u8], position: u64) -> Result<()> {
        match self.file.read_at(buffer, position) {
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Flaw::Damaged("the file ends too early").at(&self.path, self.size()?))
            }
            other => self.explain("read", other),
        }
    }

    /// Reads `bytes`, after making sure that the file has them.
    pub fn read_range(&self, bytes: Range<u64>) -> Result<Vec<u8>> {
        let size = self.size()?;
        if bytes.end > size {
            return Err(Flaw::Damaged("the file ends too early").at(&self.path, size));
        }
        let mut buffer = vec![0; (bytes.end - bytes.start) as usize];
        self.read(&mut buffer, bytes.start)?;
        Ok(buffer)
    }

    pub fn for_each_chunk(
        &self,
        bytes: Range<u64>,
        mut visit: impl FnMut(u64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut chunk = vec![0; bytes.end.saturating_sub(bytes.start).min(COPY_BYTES) as usize];
        for position in bytes.clone().step_by(COPY_BYTES as usize) {
            chunk.truncate((bytes.end - position).min(COPY_BYTES) as usize);
            self.read(&mut chunk, position)?;
            visit(position, &chunk)?;
        }
        Ok(())
    }

    pub fn write(&self, bytes: &[u8], position: u64) -> Result<()> {
        self.explain("write", self.file.write_at(bytes, position))
    }

    pub fn size(&self) -> Result<u64> {
        self.explain("measure", self.file.size())
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.explain("truncate", self.file.set_size(size))
    }

    pub fn sync(&self) -> Result<()> {
        self.explain("sync", self.file.sync())
    }

    fn explain<T>(&self, action: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|cause| Error::io(action, &self.path, &cause))
    }
}
