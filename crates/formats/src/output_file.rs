//! A file that appears only when it is complete.

use std::{
    fs::{self, File},
    io::{self, Write},
    iter,
    path::{Path, PathBuf},
};

use bucketlog_types::{Error, Result};
use tempfile::TempPath;

/// Writes beside its path, and takes that name at [`commit`](Self::commit). If it is dropped
/// before, nothing is left, and a file that had the name is as it was.
///
/// A device, a named pipe or an open descriptor such as `/dev/stdout` is not this file's to replace,
/// so it is appended to directly.
#[derive(Debug)]
pub struct OutputFile {
    file: File,
    draft: Option<TempPath>,
    path: PathBuf,
}

impl OutputFile {
    /// Begins the file.
    ///
    /// # Errors
    ///
    /// As [`Error::io`], if it cannot be created.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::begin(path).map_err(|cause| cannot_write(path, &cause))
    }

    fn begin(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        let path = match &existing {
            Some(found) if !found.is_file() || names_a_descriptor(path) => {
                return Ok(Self {
                    file: File::options().append(true).open(path)?,
                    draft: None,
                    path: path.to_owned(),
                });
            }
            // A symbolic link stays one: the file behind it is replaced.
            Some(_) => fs::canonicalize(path)?,
            None => std::path::absolute(path)?,
        };
        let (file, draft) = tempfile::Builder::new()
            .prefix(".bucketlog-")
            .suffix(".part")
            .make_in(path.parent().unwrap_or(&path), |at| File::create_new(at))?
            .into_parts();
        if let Some(found) = existing {
            file.set_permissions(found.permissions())?;
        }
        Ok(Self {
            file,
            draft: Some(draft),
            path,
        })
    }

    /// Syncs the file and gives it its name.
    ///
    /// # Errors
    ///
    /// As [`Error::io`]. A file that had the name is then as it was.
    pub fn commit(self) -> Result<()> {
        let Some(draft) = self.draft else {
            return Ok(());
        };
        self.file
            .sync_all()
            .and_then(|()| Ok(draft.persist(&self.path)?))
            .map_err(|cause| cannot_write(&self.path, &cause))
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Whether `path` leads, link by link, to a file that some process has open. A prefix would not tell:
/// `/dev/shm` holds ordinary files, and a link anywhere may point to `/dev/stdout`.
fn names_a_descriptor(path: &Path) -> bool {
    const MAX_LINKS: usize = 40;
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    iter::successors(std::path::absolute(path).ok(), follow)
        .take(MAX_LINKS)
        .filter_map(|step| fs::canonicalize(step.parent()?).ok())
        .any(|folder| folder.starts_with("/proc") || folder.starts_with("/dev/fd"))
}

fn cannot_write(path: &Path, cause: &io::Error) -> Error {
    Error::io(format_args!("cannot write {}", path.display()), cause)
}
