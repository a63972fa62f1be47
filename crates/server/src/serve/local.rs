//! How a command finds the server that holds a directory.
//!
//! The server writes `server.json`, which only its user can read, and holds a lock on it. The system
//! lets go of the lock however the server ends, so a file that a kill left behind is never believed.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use bucketlog::{Error, ErrorKind, Result};
use bucketlog_types::blocking;
use serde::{Deserialize, Serialize};

use crate::{app::App, options::Secret};

const FILE: &str = "server.json";
const VERSION: u64 = 1;

/// The running server that holds a directory.
///
/// Seen from another container, its address may be another program's. So before sending the token or
/// records, check that `/healthz` answers with its [instance](Self::instance). After a lost
/// connection, find it anew: a restarted server has another token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalServer {
    version: u64,
    url: String,
    instance: String,
    token: Secret,
}

impl LocalServer {
    /// Finds the server that holds `dir`, if one does. It makes no connection.
    ///
    /// # Errors
    ///
    /// If its file cannot be read, is damaged, or is from a later release.
    pub async fn find(dir: impl AsRef<Path>) -> Result<Option<Self>> {
        let path = dir.as_ref().join(FILE);
        blocking::run(move || match read_if_locked(&path) {
            Ok(text) => text.map(|text| Self::parse(&path, &text)).transpose(),
            Err(cause) => Err(Error::io(
                format_args!(
                    "cannot read {} (use --url, or run as the server's user)",
                    path.display()
                ),
                &cause,
            )),
        })
        .await
    }

    fn parse(path: &Path, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged = |_| {
            let message = format!("{} is damaged; restart the server", path.display());
            Error::new(ErrorKind::Damaged, message)
        };
        match serde_json::from_str(text).map_err(damaged)? {
            Versioned { version: VERSION } => serde_json::from_str(text).map_err(damaged),
            Versioned { version } => Err(Error::unknown_format(path.display(), version)),
        }
    }

    /// Its address, as `http://HOST:PORT`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// What its `/healthz` gives in the header [`INSTANCE`](crate::wire::header::INSTANCE).
    pub fn instance(&self) -> &str {
        &self.instance
    }

    /// A token that may write, until this server stops.
    pub fn token(&self) -> &str {
        &self.token.0
    }
}

fn read_if_locked(path: &Path) -> io::Result<Option<String>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    let file = match File::open(path) {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory) => return Ok(None),
        file => file?,
    };
    match file.try_lock_shared() {
        Ok(()) => Ok(None),
        Err(TryLockError::WouldBlock) => io::read_to_string(file).map(Some),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// The server's side of the file.
pub(super) struct ServerFile {
    path: PathBuf,
    locked: File,
}

impl ServerFile {
    pub async fn write(dir: PathBuf, mut address: SocketAddr, app: &App) -> Result<Self> {
        match address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
            _ => {}
        }
        let server = LocalServer {
            version: VERSION,
            url: format!("http://{address}"),
            instance: app.instance.clone(),
            token: app.gate.local_token.clone(),
        };
        blocking::run(move || {
            let path = dir.join(FILE);
            // A temporary file is private, and gets its name only when it is whole and locked.
            let publish = || {
                let mut file = tempfile::NamedTempFile::new_in(&dir)?;
                file.write_all(&serde_json::to_vec(&server)?)?;
                file.as_file().lock()?;
                io::Result::Ok(file.persist(&path)?)
            };
            let failed = |cause| Error::io(format_args!("cannot write {}", path.display()), &cause);
            let locked = publish().map_err(failed)?;
            Ok(Self { path, locked })
        })
        .await
    }

    pub async fn remove(self) {
        // A file that stays does no harm, since it is no longer locked.
        let remove = move || {
            // A successor in the same directory has put its own file in its place.
            if self.locked.metadata()?.ino() == fs::metadata(&self.path)?.ino() {
                fs::remove_file(&self.path)?;
            }
            io::Result::Ok(())
        };
        blocking::run(move || Ok(remove())).await.ok();
    }
}
