//! Files and names, each kept twice: as a process sees it, and as the disk has it.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

const SECTOR: usize = 512;

/// SplitMix64: a fixed algorithm, so that a seed means the same in every version.
#[derive(Default)]
pub struct Random(pub u64);

impl Random {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        (self.next() % bound.max(1) as u64) as usize
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        (self.next() as f64) < probability * u64::MAX as f64
    }

    /// The chance that each of a set of unsynced changes survives: none, about half, or all.
    fn survival(&mut self) -> f64 {
        [0.0, 0.5, 0.5, 1.0][self.below(4)]
    }
}

pub type SharedInode = Arc<Mutex<Inode>>;

#[derive(Default)]
pub struct Inode {
    pub cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

fn overwrite(contents: &mut Vec<u8>, position: usize, bytes: &[u8]) {
    let end = position + bytes.len();
    if contents.len() < end {
        contents.extend_from_slice(&vec![0; end - contents.len()]);
    }
    contents[position..end].copy_from_slice(bytes);
}

impl Inode {
    pub fn write(&mut self, position: usize, bytes: &[u8]) {
        if !bytes.is_empty() {
            overwrite(&mut self.cached, position, bytes);
            self.unsynced.push(Change::Write(position, bytes.to_vec()));
        }
    }

    pub fn set_size(&mut self, size: usize) {
        self.cached.resize(size, 0);
        self.unsynced.push(Change::Resize(size));
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write(position, bytes) => overwrite(&mut self.durable, position, &bytes),
                Change::Resize(size) => self.durable.resize(size, 0),
            }
        }
        self.durable.resize(self.cached.len(), 0);
    }

    /// As on Linux, a write that could not be saved stays readable and is not tried again.
    pub fn fail_sync(&mut self, random: &mut Random) {
        let survival = random.survival();
        self.unsynced
            .retain(|change| matches!(change, Change::Resize(_)) || random.chance(survival));
    }

    fn cut_power(&mut self, random: &mut Random) {
        let survival = random.survival();
        for change in self.unsynced.drain(..) {
            match change {
                Change::Resize(size) if random.chance(survival) => self.durable.resize(size, 0),
                Change::Resize(_) => {}
                Change::Write(position, mut bytes) => {
                    if !random.chance(survival) {
                        bytes.truncate(random.below(bytes.len()));
                    }
                    let mut done = 0;
                    while done < bytes.len() {
                        let end = bytes.len().min(done + SECTOR - (position + done) % SECTOR);
                        if random.chance(survival) {
                            overwrite(&mut self.durable, position + done, &bytes[done..end]);
                        }
                        done = end;
                    }
                }
            }
        }
        // A file's new length can reach the disk without its new contents.
        if self.durable.len() < self.cached.len() && random.chance(0.25) {
            self.durable.resize(self.cached.len(), 0);
        }
        self.cached.clone_from(&self.durable);
    }
}

#[derive(Clone)]
pub enum Node {
    Dir,
    File(SharedInode),
}

type Names = BTreeMap<PathBuf, Node>;

/// One step in a directory: a name goes, a name comes, or both.
struct Relink {
    dir: PathBuf,
    from: Option<PathBuf>,
    to: Option<(PathBuf, Node)>,
}

impl Relink {
    fn apply(&self, names: &mut Names) {
        if let Some(from) = &self.from {
            names.remove(from);
        }
        names.extend(self.to.clone());
    }
}

#[derive(Default)]
pub struct Tree {
    cached: Names,
    durable: Names,
    unsynced: Vec<Relink>,
}

/// The root stands for the working directory too, and is always there.
fn normal(dir: &Path) -> &Path {
    match dir.file_name() {
        Some(_) => dir,
        None => Path::new("/"),
    }
}

fn parent(path: &Path) -> &Path {
    normal(path.parent().unwrap_or(path))
}

impl Tree {
    pub fn check_dir(&self, dir: &Path) -> io::Result<()> {
        if dir.file_name().is_none() || matches!(self.cached.get(dir), Some(Node::Dir)) {
            return Ok(());
        }
        Err(io::ErrorKind::NotFound.into())
    }

    pub fn file(&self, path: &Path) -> io::Result<SharedInode> {
        match self.cached.get(path) {
            Some(Node::File(inode)) => Ok(inode.clone()),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        self.check_dir(dir)?;
        let within = self
            .cached
            .keys()
            .filter(|path| parent(path) == normal(dir));
        let names = within.filter_map(|path| path.file_name()?.to_str());
        Ok(names.map(String::from).collect())
    }

    pub fn link(&mut self, path: &Path, node: Node) -> io::Result<()> {
        self.check_dir(parent(path))?;
        if self.cached.contains_key(path) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.change(parent(path), None, Some((path.into(), node)));
        Ok(())
    }

    /// Renames a file, or removes it if it gets no name.
    pub fn rename(&mut self, from: &Path, to: Option<&Path>) -> io::Result<()> {
        let node = Node::File(self.file(from)?);
        self.change(
            parent(from),
            Some(from.into()),
            to.map(|to| (to.into(), node)),
        );
        Ok(())
    }

    fn change(&mut self, dir: &Path, from: Option<PathBuf>, to: Option<(PathBuf, Node)>) {
        let dir = dir.into();
        let relink = Relink { dir, from, to };
        relink.apply(&mut self.cached);
        self.unsynced.push(relink);
    }

    pub fn sync_dir(&mut self, dir: &Path) {
        for relink in self.unsynced.extract_if(.., |step| step.dir == normal(dir)) {
            relink.apply(&mut self.durable);
        }
    }

    pub fn cut_power(&mut self, random: &mut Random) {
        let survival = random.survival();
        for relink in self.unsynced.drain(..) {
            if random.chance(survival) {
                relink.apply(&mut self.durable);
            }
        }
        // A directory sorts before its contents, which go with it if it was lost.
        self.cached.clear();
        for (path, node) in std::mem::take(&mut self.durable) {
            if self.check_dir(parent(&path)).is_ok() {
                if let Node::File(inode) = &node {
                    inode.lock().cut_power(random);
                }
                self.cached.insert(path, node);
            }
        }
        self.durable.clone_from(&self.cached);
    }

    pub fn used_bytes(&self) -> u64 {
        let sizes = self.cached.values().map(|node| match node {
            Node::Dir => 0,
            Node::File(inode) => inode.lock().cached.len() as u64,
        });
        sizes.sum()
    }
}
