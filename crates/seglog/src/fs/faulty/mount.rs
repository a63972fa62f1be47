//! A simulated process's calls, each of which may be made to fail.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{
    Fault, FaultyFileSystem, Machine,
    storage::{Node, SharedInode},
};
use crate::{Access, File, FileSystem};

#[derive(Clone)]
pub struct Mount {
    disk: FaultyFileSystem,
    boot: u64,
}

impl Mount {
    pub fn new(disk: FaultyFileSystem) -> Self {
        let boot = disk.0.lock().boot;
        Self { disk, boot }
    }

    /// Makes a call that has either all of its effect or none.
    fn call<T>(&self, effect: impl FnOnce(&mut Machine) -> io::Result<T>) -> io::Result<T> {
        self.call_with_fault(|machine, fault| match fault {
            Some(Fault::Before | Fault::Partway) => Err(injected()),
            Some(Fault::After) | None => effect(machine),
        })
    }

    fn call_with_fault<T>(
        &self,
        effect: impl FnOnce(&mut Machine, Option<Fault>) -> io::Result<T>,
    ) -> io::Result<T> {
        let mut machine = self.disk.0.lock();
        let fault = machine.begin_call(self.boot)?;
        let result = effect(&mut machine, fault)?;
        fault.map_or(Ok(result), |_| Err(injected()))
    }
}

fn injected() -> io::Error {
    io::Error::other("a simulated fault")
}

impl FileSystem for Mount {
    fn create_dir_all(&self, dir: &Path) -> io::Result<()> {
        self.call(|machine| {
            let missing = |dir: &&Path| machine.tree.check_dir(dir).is_err();
            let missing: Vec<_> = dir.ancestors().take_while(missing).collect();
            let mut outermost_first = missing.into_iter().rev();
            outermost_first.try_for_each(|dir| machine.tree.link(dir, Node::Dir))
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.call(|machine| machine.tree.list(dir))
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn File>> {
        let inode = self.call(|machine| match (machine.tree.file(path), access) {
            (Ok(inode), Access::Create) => {
                inode.lock().set_size(0);
                Ok(inode)
            }
            (Err(_), Access::Create) => {
                let inode = SharedInode::default();
                machine.tree.link(path, Node::File(inode.clone()))?;
                Ok(inode)
            }
            (found, _) => found,
        })?;
        let mount = self.clone();
        Ok(Box::new(OpenFile { mount, inode }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(|machine| machine.tree.rename(from, Some(to)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(|machine| machine.tree.rename(path, None))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.call(|machine| {
            machine.tree.check_dir(dir)?;
            if !machine.ignore_syncs {
                machine.tree.sync_dir(dir);
            }
            Ok(())
        })
    }

    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Send + Sync>> {
        self.call_with_fault(|machine, fault| {
            machine.tree.check_dir(dir)?;
            if fault.is_none() && !machine.locked.insert(dir.into()) {
                return Err(io::ErrorKind::WouldBlock.into());
            }
            Ok(())
        })?;
        Ok(Box::new(Lock(self.clone(), dir.into())))
    }
}

struct Lock(Mount, PathBuf);

impl Drop for Lock {
    fn drop(&mut self) {
        let mut machine = self.0.disk.0.lock();
        if machine.boot == self.0.boot {
            machine.locked.remove(&self.1);
        }
    }
}

struct OpenFile {
    mount: Mount,
    inode: SharedInode,
}

impl File for OpenFile {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        self.mount.call(|machine| {
            let inode = self.inode.lock();
            let mut rest = inode.cached.get(position as usize..).unwrap_or_default();
            machine.bytes_read += buffer.len() as u64;
            io::Read::read_exact(&mut rest, buffer)
        })
    }

    fn write_at(&self, bytes: &[u8], position: u64) -> io::Result<()> {
        self.mount.call_with_fault(|machine, fault| {
            let wanted = match fault {
                Some(Fault::Before) => 0,
                Some(Fault::Partway) => machine.random.below(bytes.len()),
                Some(Fault::After) | None => bytes.len(),
            };
            let free = machine.free_bytes();
            let mut inode = self.inode.lock();
            let limit = free.saturating_add(inode.cached.len() as u64);
            let fitting = limit.saturating_sub(position).min(wanted as u64) as usize;
            inode.write(position as usize, &bytes[..fitting]);
            if fitting < wanted {
                return Err(io::ErrorKind::StorageFull.into());
            }
            Ok(())
        })
    }

    fn size(&self) -> io::Result<u64> {
        self.mount
            .call(|_| Ok(self.inode.lock().cached.len() as u64))
    }

    fn set_size(&self, size: u64) -> io::Result<()> {
        self.mount.call(|machine| {
            let free = machine.free_bytes();
            let mut inode = self.inode.lock();
            if size.saturating_sub(inode.cached.len() as u64) > free {
                return Err(io::ErrorKind::StorageFull.into());
            }
            inode.set_size(size as usize);
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.mount.call_with_fault(|machine, fault| {
            let mut inode = self.inode.lock();
            match fault {
                _ if machine.ignore_syncs => {}
                Some(Fault::After) | None => inode.sync(),
                Some(Fault::Before | Fault::Partway) => inode.fail_sync(&mut machine.random),
            }
            Ok(())
        })
    }
}
