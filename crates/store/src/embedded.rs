//! The default set-up: everything but the bucket in one local directory.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use bucketlog_buffer::{Buffer, LocalBuffer};
use bucketlog_reporting::LocalReporting;
use bucketlog_s3::{Bucket, DirectoryBucket};
use bucketlog_types::{Clock, Error, ErrorKind, Result, SystemClock, blocking, directory};

use crate::{BucketReader, OnLoss, Options, Parts, Recovery, SequentialStore};

/// The default bucket is remembered under this name and not by its path, so the directory can be moved.
const OWN_BUCKET: &str = "its own objects folder";

const STATE_FOLDERS: [&str; 3] = ["buffer", "reporting", "locks"];

impl SequentialStore {
    /// Opens or creates the stores in `dir`, with the default [`Options`].
    ///
    /// Objects go to the bucket that `dir` has written to before, or else to `dir/objects`.
    /// [`Embedded`] chooses another.
    ///
    /// # Errors
    ///
    /// Those of [`Embedded::open`].
    pub async fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Embedded::new(dir).open(Options::default()).await
    }
}

/// Opens a [`SequentialStore`] on a local directory, which one process holds at a time.
///
/// ```
/// use bucketlog::{Codec, Embedded, Options};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (dir, objects) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// # let address = objects.path().display().to_string();
/// // The address is `s3://NAME/PREFIX`, or a path.
/// let options = Options::default().codec(Codec::Zstd);
/// let store = Embedded::new(&dir).bucket(&address).open(options).await?;
/// assert_eq!(store.bucket_address(), address);
/// # Ok(store.close().await?)
/// # }
/// ```
#[derive(Clone)]
pub struct Embedded {
    dir: PathBuf,
    bucket: Option<String>,
    clock: Arc<dyn Clock>,
}

impl Embedded {
    /// The stores in `dir`, which holds `buffer/`, `reporting/`, `locks/` and, by default, `objects/`.
    pub fn new(dir: impl AsRef<Path>) -> Self {
        Self {
            dir: dir.as_ref().to_owned(),
            bucket: None,
            clock: Arc::new(SystemClock),
        }
    }

    /// Sends objects to `s3://NAME/PREFIX`, or to a path.
    ///
    /// The directory claims its bucket at the first write, remembers it, and refuses another.
    #[must_use]
    pub fn bucket(mut self, address: impl Into<String>) -> Self {
        self.bucket = Some(address.into());
        self
    }

    /// Takes the time from `clock`.
    #[must_use]
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.clock = clock;
        self
    }

    /// Opens the directory, and creates it if need be.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for bad options, a bad address, or a URL in place of the directory.
    /// `Setup` if the directory is held, cannot be
    /// written, has another bucket or is from a later release. `Damaged` if its logs are.
    pub async fn open(self, options: Options) -> Result<SequentialStore> {
        options.check()?;
        SequentialStore::new(self.parts().await?, options).await
    }

    /// Opens the directory, or gives `None` and creates nothing if it holds no stores' state.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open). A directory with no stores is also `Setup` if the bucket has
    /// another writer, whose stores it would seem to deny.
    pub async fn open_existing(self, options: Options) -> Result<Option<SequentialStore>> {
        if !self.has_state().await? {
            let bucket = self
                .chosen_bucket()
                .await?
                .unwrap_or_else(|| self.own_bucket());
            return BucketReader::new(bucket)
                .check_unclaimed()
                .await
                .map(|()| None);
        }
        let store = self.open(options).await?;
        if let Err(refusal) = store.refuse_foreign_bucket().await {
            return store.close().await.and(Err(refusal));
        }
        Ok(Some(store))
    }

    /// Builds the directory anew from the bucket: see [`SequentialStore::recover`].
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open) and of [`SequentialStore::recover`].
    pub async fn recover(
        self,
        options: Options,
        on_loss: OnLoss,
    ) -> Result<(SequentialStore, Recovery)> {
        options.check()?;
        SequentialStore::recover(self.parts().await?, options, on_loss).await
    }

    async fn has_state(&self) -> Result<bool> {
        directory::refuse_address(&self.dir)?;
        let dir = self.dir.clone();
        blocking::run(move || {
            let holds = |part| dir.join(part).try_exists().map_err(|cause| Error::io(format_args!("cannot use {}", dir.display()), &cause));
            match (holds("buffer")?, holds("reporting")?) {
                (false, true) => Err(Error::new(
                    ErrorKind::Setup,
                    format!(
                        "{} has lost its buffer folder; put it back, or remove its folder `reporting` too and run `bucketlog recover`",
                        dir.display()
                    ),
                )),
                (has_buffer, _) => Ok(has_buffer),
            }
        })
        .await
    }

    fn own_bucket(&self) -> Arc<dyn Bucket> {
        Arc::new(DirectoryBucket::new(self.dir.join("objects")))
    }

    async fn chosen_bucket(&self) -> Result<Option<Arc<dyn Bucket>>> {
        let Some(address) = &self.bucket else {
            return Ok(None);
        };
        let bucket = bucketlog_s3::open(address).await?;
        let (path, dir) = (bucket.address(), DirectoryBucket::new(&self.dir).address());
        let is_taken = |inside: &Path| {
            inside
                .iter()
                .next()
                .is_none_or(|first| STATE_FOLDERS.iter().any(|folder| first == *folder))
        };
        if Path::new(&path).strip_prefix(&dir).is_ok_and(is_taken) {
            let message = format!(
                "{path} holds the directory's own state, so it cannot be the bucket too; name another folder"
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Some(bucket))
    }

    async fn parts(self) -> Result<Parts> {
        // What can be refused without creating anything comes first.
        self.has_state().await?;
        let chosen = self.chosen_bucket().await?;
        let buffer = LocalBuffer::open(&self.dir, self.clock.clone()).await?;
        let reporting = LocalReporting::open(self.dir.join("reporting")).await?;

        let own = self.own_bucket();
        let bucket = match (chosen, buffer.get_writer().await?.claim) {
            (Some(chosen), _) => chosen,
            (None, Some(claim)) if claim.bucket != OWN_BUCKET => {
                bucketlog_s3::open(&claim.bucket).await?
            }
            (None, _) => own.clone(),
        };
        let mut parts = Parts::new(Arc::new(buffer), Arc::new(reporting), bucket, self.clock);
        if parts.bucket_name == own.address() {
            parts.bucket_name = OWN_BUCKET.to_owned();
        }
        Ok(parts)
    }
}

impl fmt::Debug for Embedded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Embedded")
            .field("dir", &self.dir)
            .finish_non_exhaustive()
    }
}
