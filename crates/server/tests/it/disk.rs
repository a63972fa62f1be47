//! A disk under the buffer that tells which threads use it, and whose syncs can be slow or hang.

use std::{io, path::Path, sync::Arc, thread, time::Duration};

use bucketlog::{
    SystemClock,
    buffer::{LocalBuffer, LocalOptions},
    seglog::{self, Access, File, FileSystem, OsFileSystem, SegmentedLog},
};
use bucketlog_server::Options;
use parking_lot::Mutex;

use crate::support::Served;

#[derive(Default)]
pub struct Disk {
    /// The name of the thread of each sync that has begun.
    pub syncs: Mutex<Vec<String>>,
    pub reads: Mutex<usize>,
    /// A sync lasts until it has taken this long.
    pub sync_time: Mutex<Duration>,
}

pub async fn served_on_disk() -> (Served, Arc<Disk>) {
    let (dir, disk) = (tempfile::tempdir().unwrap(), Arc::<Disk>::default());
    let files = Arc::new(Watched(OsFileSystem, Arc::clone(&disk)));
    let log = SegmentedLog::open_with(
        dir.path().join("buffer"),
        seglog::Options::default().file_system(files),
    );
    let buffer = LocalBuffer::on_log(
        Arc::new(log.unwrap()),
        Arc::new(SystemClock),
        LocalOptions::default(),
    );
    let quiet = bucketlog::Options::default().timer(false);
    (
        Served::on_buffer(dir, buffer.await.unwrap(), Options::default(), quiet).await,
        disk,
    )
}

struct Watched<T>(T, Arc<Disk>);

impl FileSystem for Watched<OsFileSystem> {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        Ok(Box::new(Watched(
            self.0.open(path, access)?,
            Arc::clone(&self.1),
        )))
    }

    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.0.create_dir_all(dir)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.0.list(dir)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.0.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.0.sync_dir(dir)
    }

    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Send + Sync>> {
        self.0.lock(dir)
    }
}

impl File for Watched<Box<dyn File>> {
    fn sync(&self) -> io::Result<()> {
        let name = thread::current().name().unwrap_or_default().to_owned();
        self.1.syncs.lock().push(name);
        let (step, mut taken) = (Duration::from_millis(1), Duration::ZERO);
        while taken < *self.1.sync_time.lock() {
            thread::sleep(step);
            taken += step;
        }
        Ok(())
    }

    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        *self.1.reads.lock() += 1;
        self.0.read_at(buffer, position)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.0.write_at(bytes, position)
    }

    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.0.set_size(size)
    }
}
