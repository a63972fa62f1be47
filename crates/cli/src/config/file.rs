//! Finding and reading the file.

use std::{
    fs::File,
    io::{self, Read},
    path::{self, Path, PathBuf},
};

use bucketlog::{Error, ErrorKind, Result};
use bucketlog_types::blocking;

use crate::settings::Settings;

const NAME_IN_DIR: &str = "bucketlog.toml";
const MAX_BYTES: u64 = 4 << 20;

/// Where the configuration is, or would be.
#[derive(Clone)]
pub struct ConfigFile {
    pub(super) path: PathBuf,
    /// Whether `--config` names it, so that it must be there.
    is_named: bool,
}

impl ConfigFile {
    pub fn of(settings: &Settings) -> Self {
        let path = (settings.config.clone()).unwrap_or_else(|| settings.dir.join(NAME_IN_DIR));
        Self {
            path,
            is_named: settings.config.is_some(),
        }
    }

    pub(super) fn folder(&self) -> PathBuf {
        let path = path::absolute(&self.path).unwrap_or_else(|_| self.path.clone());
        path.parent().map(Path::to_owned).unwrap_or_default()
    }

    /// Its text, or `None` if it need not be there and is not.
    pub(super) async fn text(&self) -> Result<Option<String>> {
        let file = self.clone();
        blocking::run(move || file.read()).await
    }

    fn read(&self) -> Result<Option<String>> {
        let (path, mut bytes) = (self.path.display(), Vec::new());
        let read = File::open(&self.path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        match read {
            Err(cause) if !self.is_named && is_absence(&cause) => Ok(None),
            Err(cause) => Err(Error::io(format_args!("cannot read {path}"), &cause)),
            Ok(size) if size as u64 > MAX_BYTES => {
                let message =
                    format!("{path} is over 4 MiB, which is too large for a configuration");
                Err(Error::new(ErrorKind::TooLarge, message))
            }
            // Follows a byte order mark. Bad bytes are harmless in a comment, and refused in a pattern.
            Ok(_) => Ok(Some(encoding_rs::UTF_8.decode(&bytes).0.into_owned())),
        }
    }
}

/// A `DIR` that is no directory gets its own message, from whoever opens it.
fn is_absence(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}
