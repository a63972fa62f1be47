//! An input by its path: checked first where it can be read twice, and decompressed by its name.

use std::{
    fs::{File, Metadata},
    io::{self, Read, Seek},
    ops::RangeInclusive,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bucketlog_types::{Error, ErrorKind, Result, Voucher};

use super::{
    BytesRead, Compression, ReadOptions, Reader, Tally,
    checked::{Checked, Vouched},
    parts,
};

/// A check cuts its pieces as the read will, within these sizes. Smaller ones are not worth a
/// thread's turn, and larger ones would take memory that a check has no need of.
const CHECK_PIECE_BYTES: RangeInclusive<usize> = 256 << 10..=4 << 20;

/// An open file, named pipe or device. It is decompressed as [its ending](Compression::of_path) says.
#[derive(Debug)]
pub struct InputFile {
    /// `None` once it is released.
    file: Option<Arc<File>>,
    identity: Identity,
    path: PathBuf,
    compression: Compression,
    /// Where a regular file's input begins, and its length from there.
    extent: Option<(u64, u64)>,
    checked_bytes: Option<u64>,
    /// With the size of the pieces that it vouches for.
    checked: Option<(Checked, usize)>,
    progress: BytesRead,
}

impl InputFile {
    /// Opens `path`.
    ///
    /// # Errors
    ///
    /// `InvalidInput` if it is missing or a directory, and otherwise as [`Error::io`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = File::open(path).map_err(|cause| cannot_open(path, &cause))?;
        Self::from_file(file, path)
    }

    /// Takes a file that is already open, such as standard input, from where it stands. `name`
    /// serves as its path.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open).
    pub fn from_file(mut file: File, name: impl AsRef<Path>) -> Result<Self> {
        let path = name.as_ref();
        let failed = |cause| cannot_open(path, &cause);
        let metadata = file.metadata().map_err(failed)?;
        if metadata.is_dir() {
            return Err(failed(io::ErrorKind::IsADirectory.into()));
        }
        #[cfg(target_os = "linux")]
        widen_if_pipe(&file);
        let start = metadata.is_file().then(|| file.stream_position());
        let start = start.transpose().map_err(failed)?;
        Ok(Self {
            file: Some(Arc::new(file)),
            identity: identity(&metadata),
            path: path.to_owned(),
            compression: Compression::of_path(path),
            extent: start.map(|start| (start, metadata.len().saturating_sub(start))),
            checked_bytes: None,
            checked: None,
            progress: BytesRead::default(),
        })
    }

    /// Decompresses it so, whatever its ending.
    #[must_use]
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    pub(crate) fn counted_in(mut self, bytes_read: BytesRead) -> Self {
        self.progress = bytes_read;
        self
    }

    /// Closes a regular file, for a caller with more than a process may hold open. Each pass then
    /// opens its path anew, and fails if another file has taken that name.
    pub fn release(&mut self) {
        if self.extent.is_some() {
            self.file = None;
        }
    }

    /// The size of a regular file, before decompression. Anything else has none.
    pub fn size(&self) -> Option<u64> {
        self.extent.map(|(_, len)| len)
    }

    /// A view of the bytes read. It starts from zero at each pass.
    pub fn progress(&self) -> BytesRead {
        self.progress.clone()
    }

    /// Reads a regular file to its end, keeping no records, and gives the error or the tally that
    /// [`read`](Self::read) will. Anything else can be read only once, so it gives `None`.
    ///
    /// # Errors
    ///
    /// That of the first bad record, as with [`parse`](crate::parse), or of a failed read.
    pub fn check(&mut self, options: &ReadOptions) -> Result<Option<Tally>> {
        if self.extent.is_none() {
            return Ok(None);
        }
        let (least, most) = CHECK_PIECE_BYTES.into_inner();
        let mut options = (options.clone()).piece_bytes(options.piece_bytes.clamp(least, most));
        options.is_check = true;
        let (tally, checked) = match self.check_in_parts(&options) {
            Some(found) => found,
            None => self.check_in_one_pass(&options)?,
        };
        self.checked_bytes = Some(self.progress.bytes());
        self.checked = Some((checked, options.piece_bytes));
        Ok(Some(tally))
    }

    fn check_in_one_pass(&self, options: &ReadOptions) -> Result<(Tally, Checked)> {
        let (mut reader, mut checked) = (self.pass(options)?, Checked::default());
        for piece in &mut reader {
            checked.note(Vouched::plain(Voucher::of([piece])?));
        }
        Ok((reader.tally().clone(), checked))
    }

    fn check_in_parts(&self, options: &ReadOptions) -> Option<(Tally, Checked)> {
        let (start, _) = self
            .extent
            .filter(|_| self.compression == Compression::None)?;
        let file = self.file().ok()?;
        let end = file.metadata().ok()?.len();
        self.progress.restart();
        let (found, checked) = parts::check_if_good(&file, start..end, options, &self.progress)?;
        let skipped_records = found.min(options.skip_records);
        let tally = Tally {
            records: found - skipped_records,
            skipped_records,
            ..Tally::default()
        };
        Some((tally, checked))
    }

    /// Reads the records. What was added to the file after a check is left out.
    ///
    /// Records on lines of their own that were checked with the same [size of piece](ReadOptions::piece_bytes),
    /// of 256 KiB to 4 MiB, are only compared with a digest. What has changed is checked again.
    ///
    /// # Errors
    ///
    /// As [`open`](Self::open). Bad records are errors of the reader.
    pub fn read(self, options: &ReadOptions) -> Result<Reader<Box<dyn Read + Send>>> {
        let reader = self.pass(options)?;
        Ok(match self.checked {
            Some((checked, size))
                if size == options.piece_bytes
                    && !options.text_lines
                    && options.unwind.is_none() =>
            {
                reader.trusting(checked)
            }
            _ => reader,
        })
    }

    fn pass(&self, options: &ReadOptions) -> Result<Reader<Box<dyn Read + Send>>> {
        let source = self
            .source()
            .map_err(|cause| cannot_open(&self.path, &cause))?;
        Ok(Reader::new(source, options)
            .named(self.path.display().to_string())
            .may_stall(self.extent.is_none()))
    }

    fn file(&self) -> io::Result<Arc<File>> {
        if let Some(file) = &self.file {
            return Ok(Arc::clone(file));
        }
        let file = File::open(&self.path)?;
        if identity(&file.metadata()?) != self.identity {
            return Err(io::Error::other(
                "another file has taken its name meanwhile",
            ));
        }
        Ok(Arc::new(file))
    }

    fn source(&self) -> io::Result<Box<dyn Read + Send>> {
        let file = self.file()?;
        if let Some((start, _)) = self.extent {
            (&*file).seek(io::SeekFrom::Start(start))?;
        }
        self.progress.restart();
        let bytes = Counted(file, self.progress()).take(self.checked_bytes.unwrap_or(u64::MAX));
        self.compression.decoder(bytes)
    }
}

/// A pipe holds 64 KiB by default, so its two ends would wait for each other at every step.
#[cfg(target_os = "linux")]
fn widen_if_pipe(file: &File) {
    const PIPE_BYTES: usize = 1 << 20;
    if rustix::pipe::fcntl_getpipe_size(file).is_ok_and(|bytes| bytes < PIPE_BYTES) {
        // The system may refuse, which costs only speed.
        rustix::pipe::fcntl_setpipe_size(file, PIPE_BYTES).ok();
    }
}

/// A file's device and inode.
type Identity = (u64, u64);

fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

struct Counted(Arc<File>, BytesRead);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(file, progress) = self;
        let len = file.read(buffer)?;
        progress.add(len as u64);
        Ok(len)
    }
}

fn cannot_open(path: &Path, cause: &io::Error) -> Error {
    let error = Error::io(format_args!("cannot read {}", path.display()), cause);
    match cause.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::IsADirectory => {
            Error::new(ErrorKind::InvalidInput, error.to_string())
        }
        _ => error,
    }
}
