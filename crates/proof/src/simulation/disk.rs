//! A process's view of its machine's disk, on which the world's faults strike.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bucketlog::buffer::Reserve;
use bucketlog_seglog::{Access, Fault, FaultyFileSystem, File, FileSystem};
use tokio_util::sync::CancellationToken;

use super::{Blow, Sabotage, faults::Target, world::World};

pub const BUFFER_DIR: &str = "/data/buffer";
const RESERVE_FILE: &str = "/reserve";
const RESERVE_BYTES: u64 = 8 << 10;

/// One process, from its start to its end, whatever that is.
#[derive(Clone)]
pub struct Process {
    pub world: Arc<World>,
    pub ended: CancellationToken,
    disk: FaultyFileSystem,
    mount: Arc<dyn FileSystem>,
}

impl Process {
    pub fn start(world: &Arc<World>, disk: &FaultyFileSystem) -> Self {
        Self {
            world: Arc::clone(world),
            ended: CancellationToken::new(),
            disk: disk.clone(),
            mount: disk.mount(),
        }
    }

    pub fn exit(&self) {
        if !self.ended.is_cancelled() {
            self.disk.kill_process();
            self.ended.cancel();
        }
    }

    /// Ends the process if the blow is of that kind.
    pub fn suffer(&self, blow: Blow) {
        match blow {
            _ if self.ended.is_cancelled() => return,
            Blow::Kill => self.world.note("process: killed"),
            Blow::PowerCut => {
                self.world.note("process: power cut");
                self.disk.cut_power();
            }
            _ => return,
        }
        self.exit();
    }

    /// Comes before each call, and sets the disk up to fail it.
    fn strike(&self, call: &str, path: &Path) {
        if self.ended.is_cancelled() {
            return;
        }
        let Some(blow) = self.world.next_blow(Target::Disk) else {
            return;
        };
        let path = path.display();
        self.world.trace(format_args!("{blow:?}: {call} {path}"));
        let fault = match blow {
            Blow::Before => Fault::Before,
            Blow::Partway => Fault::Partway,
            Blow::After | Blow::Late => Fault::After,
            Blow::Pause | Blow::Kill | Blow::PowerCut => return self.suffer(blow),
        };
        self.disk.fail_call(self.disk.calls(), fault);
        self.world.note(match (call, fault) {
            ("write", Fault::Partway) => "disk: torn write",
            ("write", _) => "disk: failed write",
            ("sync" | "sync_dir", _) => "disk: failed sync",
            _ => "disk: other failed call",
        });
    }

    fn skips(&self, sync: Sabotage, path: &Path) -> bool {
        self.world.sabotage == Some(sync) && path.starts_with(BUFFER_DIR)
    }
}

impl FileSystem for Process {
    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.strike("create_dir_all", dir);
        self.mount.create_dir_all(dir)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.strike("list", dir);
        self.mount.list(dir)
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        self.strike("open", path);
        Ok(Box::new(OpenFile {
            file: self.mount.open(path, access)?,
            path: path.to_owned(),
            process: self.clone(),
            ends_in_push: AtomicBool::new(false),
        }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.strike("rename", from);
        self.mount.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.strike("remove", path);
        self.mount.remove(path)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        if self.skips(Sabotage::SkipDirectorySync, dir) {
            return Ok(());
        }
        self.strike("sync_dir", dir);
        self.mount.sync_dir(dir)
    }

    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Send + Sync>> {
        self.strike("lock", dir);
        self.mount.lock(dir)
    }
}

impl Reserve for Process {
    fn hold(&self) -> io::Result<()> {
        let file = self.open(RESERVE_FILE.as_ref(), Access::Create)?;
        (file.set_size(2 * RESERVE_BYTES))
            .and_then(|()| file.set_size(RESERVE_BYTES))
            .inspect_err(|_| self.release())
    }

    fn release(&self) {
        self.remove(RESERVE_FILE.as_ref()).ok();
    }
}

struct OpenFile {
    file: Box<dyn File>,
    path: PathBuf,
    process: Process,
    /// Whether the last write held records.
    ends_in_push: AtomicBool,
}

impl File for OpenFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.process.strike("read", &self.path);
        self.file.read_at(buffer, position)
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.process.strike("write", &self.path);
        if self.process.world.sabotage.is_some() {
            let is_push = bytes.windows(7).any(|window| window == b"{\"push\"");
            self.ends_in_push.store(is_push, Ordering::Relaxed);
        }
        self.file.write_at(bytes, position).inspect_err(|cause| {
            if cause.kind() == io::ErrorKind::StorageFull {
                self.process.world.note("disk: write met a full disk");
            }
        })
    }

    fn size(&self) -> io::Result<u64> {
        self.process.strike("size", &self.path);
        self.file.size()
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.process.strike("set_size", &self.path);
        self.file.set_size(size)
    }

    fn sync(&self) -> io::Result<()> {
        let ends_in_push = self.ends_in_push.load(Ordering::Relaxed);
        if ends_in_push && self.process.skips(Sabotage::SkipPushSync, &self.path) {
            return Ok(());
        }
        self.process.strike("sync", &self.path);
        self.file.sync()
    }
}
