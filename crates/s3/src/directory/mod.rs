//! A bucket in a directory: an object is a file, and its key is its path.

mod read;
mod write;

use std::io;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use async_trait::async_trait;
use bucketlog_types::{Error, Result, blocking};
use bytes::Bytes;

use crate::{Bucket, Page, Put, key};

/// A bucket in a local directory, with atomic, synced writes. Several processes may share it.
///
/// A directory that does not exist reads as empty, and is made by the first put.
#[derive(Debug, Clone)]
pub struct DirectoryBucket {
    root: Arc<Root>,
}

/// The directory itself. Its methods block.
#[derive(Debug)]
struct Root {
    path: PathBuf,
    /// Whether the directory is known to be durable and clear of what crashes left behind.
    prepared: AtomicBool,
}

impl DirectoryBucket {
    /// Names the directory, without touching it.
    ///
    /// A relative path is taken from the current directory, and `..` drops the name before it.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            root: Arc::new(Root {
                path: normalise(path.as_ref()),
                prepared: AtomicBool::new(false),
            }),
        }
    }
}

#[async_trait]
impl Bucket for DirectoryBucket {
    fn address(&self) -> String {
        self.root.path.display().to_string()
    }

    async fn put_new(&self, key: &str, body: Bytes) -> Result<Put> {
        key::check(key)?;
        let (root, path) = (self.root.clone(), self.root.path.join(key));
        blocking::run(move || root.put_new(&path, &body).map_err(failed("write", &path))).await
    }

    async fn get(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<Bytes>> {
        key::check(key)?;
        let (root, path) = (self.root.clone(), self.root.path.join(key));
        blocking::run(move || root.get(&path, range).map_err(failed("read", &path))).await
    }

    /// Gives everything on one page: a directory cannot be read from a given name onwards, so
    /// each further page would read all of it again.
    async fn list(&self, prefix: &str, _page: Option<String>) -> Result<Page> {
        let (root, prefix) = (self.root.clone(), prefix.to_owned());
        let objects = blocking::run(move || root.list(&prefix)).await?;
        Ok(Page {
            objects,
            next: None,
        })
    }

    async fn delete(&self, keys: &[String]) -> Result<()> {
        key::check_delete(keys)?;
        let (root, keys) = (self.root.clone(), keys.to_vec());
        blocking::run(move || root.delete(&keys)).await
    }
}

impl Root {
    /// Turns the failures that only mean "no such object" into `None`.
    fn if_present<T>(&self, outcome: io::Result<T>) -> io::Result<Option<T>> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(cause) => match cause.kind() {
                io::ErrorKind::NotFound | io::ErrorKind::IsADirectory => Ok(None),
                // A file in place of the bucket is a mistake, not an empty bucket.
                io::ErrorKind::NotADirectory if self.path.is_dir() => Ok(None),
                _ => Err(cause),
            },
        }
    }
}

fn failed(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::io(format_args!("cannot {verb} {}", path.display()), &cause)
}

/// Gives one spelling to a directory, whether or not it exists yet.
fn normalise(path: &Path) -> PathBuf {
    let Ok(absolute) = std::path::absolute(Path::new(".").join(path)) else {
        // The current directory is gone, which the first write will report.
        return path.to_owned();
    };
    let mut normal = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}
