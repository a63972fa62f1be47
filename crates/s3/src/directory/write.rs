//! Adding and removing files so that a power cut leaves each object whole or absent.
//!
//! A body is written and synced as a draft at the top of the bucket, under a name that is no legal
//! key, and then moved to its key by a call that cannot overwrite. A draft is locked while it is in
//! use, so one that nobody has locked was left by a crash.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::atomic::Ordering;

use bucketlog_types::Result;
use tempfile::NamedTempFile;

use super::{Root, failed};
use crate::Put;

const DRAFT_PREFIX: &str = ".bucketlog-draft-";

/// How often a step is tried when someone's tidying keeps removing what it has just made.
const RACE_ATTEMPTS: u32 = 100;

impl Root {
    pub(super) fn put_new(&self, path: &Path, body: &[u8]) -> io::Result<Put> {
        self.prepare()?;
        let put = if path.is_file() {
            Put::AlreadyExists
        } else {
            let mut draft = self.new_draft()?;
            draft.as_file_mut().write_all(body)?;
            draft.as_file().sync_all()?;
            publish(draft, path)?
        };
        // Whoever made the file or one of its folders may not have synced them yet, or ever.
        for folder in self.folders_of(path) {
            self.if_present(sync_folder(folder))?;
        }
        Ok(put)
    }

    pub(super) fn delete(&self, keys: &[String]) -> Result<()> {
        let paths: Vec<_> = keys.iter().map(|key| self.path.join(key)).collect();
        let mut folders = BTreeSet::new();
        for path in &paths {
            self.if_present(fs::remove_file(path))
                .map_err(failed("delete", path))?;
            folders.extend(self.folders_of(path));
        }
        // Deepest first, so that an emptied folder can empty the one above it.
        for folder in folders.into_iter().rev() {
            if folder == self.path || fs::remove_dir(folder).is_err() {
                self.if_present(sync_folder(folder))
                    .map_err(failed("sync", folder))?;
            }
        }
        Ok(())
    }

    /// The folders that lead to `path`, from its own up to the bucket's.
    fn folders_of<'a>(&self, path: &'a Path) -> impl Iterator<Item = &'a Path> {
        path.ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(&self.path))
    }

    /// Makes the directory, durably, and removes abandoned drafts.
    ///
    /// Once is enough. A directory that vanishes later, as with an unmounted disk, fails the put
    /// instead of starting a second bucket in its place.
    fn prepare(&self) -> io::Result<()> {
        if self.prepared.load(Ordering::Acquire) {
            return Ok(());
        }
        make_folders(&self.path)?;
        for folder in self.path.ancestors().skip(1) {
            match sync_folder(folder).map_err(|cause| (cause.kind(), cause)) {
                Ok(()) => {}
                // A folder that is closed to us, or cannot be written, is none that we added to.
                Err((
                    ErrorKind::PermissionDenied
                    | ErrorKind::ReadOnlyFilesystem
                    | ErrorKind::InvalidInput,
                    _,
                )) => {}
                Err((_, cause)) => return Err(cause),
            }
        }
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry
                .file_name()
                .to_string_lossy()
                .starts_with(DRAFT_PREFIX)
            {
                // A draft that stays costs only space, so it does not fail the put.
                let _ = remove_if_abandoned(&entry.path());
            }
        }
        self.prepared.store(true, Ordering::Release);
        Ok(())
    }

    fn new_draft(&self) -> io::Result<NamedTempFile> {
        for _ in 0..RACE_ATTEMPTS {
            // Opened here so that it gets the usual permissions, not those of a private file.
            let draft = tempfile::Builder::new()
                .prefix(DRAFT_PREFIX)
                .rand_bytes(16)
                .make_in(&self.path, |path| File::create_new(path))?;
            draft.as_file().lock()?;
            // Until it was locked, it looked abandoned.
            if draft.path().try_exists()? {
                return Ok(draft);
            }
        }
        Err(io::Error::other("another program keeps removing new files"))
    }
}

/// Moves `draft` to `path`, unless that is taken.
fn publish(mut draft: NamedTempFile, path: &Path) -> io::Result<Put> {
    let mut attempts_left = RACE_ATTEMPTS;
    loop {
        let refusal = match draft.persist_noclobber(path) {
            Ok(_) => return Ok(Put::Created),
            Err(refusal) => refusal,
        };
        draft = refusal.file;
        match refusal.error.kind() {
            ErrorKind::AlreadyExists if path.is_dir() => return Err(ErrorKind::IsADirectory.into()),
            ErrorKind::AlreadyExists => return Ok(Put::AlreadyExists),
            // The folder is new, or a delete has just emptied and removed it. The next attempt
            // tells whether it could be made and has stayed.
            ErrorKind::NotFound if attempts_left > 0 && draft.path().exists() => {
                attempts_left -= 1;
                match fs::create_dir_all(path.parent().unwrap_or(path)) {
                    Err(cause)
                        if !matches!(
                            cause.kind(),
                            ErrorKind::NotFound | ErrorKind::AlreadyExists
                        ) =>
                    {
                        return Err(cause);
                    }
                    _ => {}
                }
            }
            _ => return Err(refusal.error),
        }
    }
}

/// Makes a folder and those above it, and names the trouble when a file is in its place.
fn make_folders(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path).map_err(|cause| match cause.kind() {
        ErrorKind::AlreadyExists => ErrorKind::NotADirectory.into(),
        _ => cause,
    })
}

fn remove_if_abandoned(draft: &Path) -> io::Result<()> {
    let file = File::options().write(true).open(draft)?;
    file.try_lock()?;
    fs::remove_file(draft)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    // Windows cannot open a folder as a file, and offers no other way to sync one.
    if cfg!(windows) {
        return Ok(());
    }
    File::open(folder)?.sync_all()
}
