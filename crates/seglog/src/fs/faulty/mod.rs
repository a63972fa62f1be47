//! A file system in memory that fails, fills up and loses power on request.

mod mount;
mod storage;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt, io,
    path::PathBuf,
    sync::Arc,
};

use parking_lot::Mutex;

use super::FileSystem;
use storage::{Random, Tree};

/// How a call fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// It does nothing. After such a sync, what it should have saved may never reach the disk.
    Before,
    /// A write is cut short. Any other call fails as with `Before`.
    Partway,
    /// It takes effect, and reports an error all the same.
    After,
}

impl Fault {
    /// Each way to fail.
    pub const ALL: &[Self] = &[Self::Before, Self::Partway, Self::After];
}

/// A simulated machine's disk. All that it does at random follows from its seed.
///
/// ```
/// use bucketlog_seglog::{FaultyFileSystem, NewEntry, Options, SegmentedLog, TransactionLog};
///
/// let disk = FaultyFileSystem::new(7);
/// let open = || SegmentedLog::open_with("/log", Options::default().file_system(disk.mount()));
/// let log = open()?;
/// let seq = log.write(NewEntry::put(b"k", b"v"))?;
/// disk.cut_power();
/// assert!(open()?.get(seq)?.is_some());
/// # Ok::<(), bucketlog_seglog::Error>(())
/// ```
#[derive(Clone)]
pub struct FaultyFileSystem(Arc<Mutex<Machine>>);

#[derive(Default)]
struct Machine {
    tree: Tree,
    random: Random,
    /// Counts the crashes. Mounts, files and locks from before one are dead.
    boot: u64,
    locked: BTreeSet<PathBuf>,
    calls: u64,
    bytes_read: u64,
    planned: BTreeMap<u64, Fault>,
    kill_at: Option<u64>,
    fault_rate: f64,
    capacity: Option<u64>,
    ignore_syncs: bool,
}

impl FaultyFileSystem {
    /// An empty disk of unlimited size on which nothing fails yet.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Machine {
            random: Random(seed),
            ..Machine::default()
        })))
    }

    /// One process's view of the disk. After a power cut or a kill all its calls fail, and those
    /// of its files, so mount again for each opening.
    pub fn mount(&self) -> Arc<dyn FileSystem> {
        Arc::new(mount::Mount::new(self.clone()))
    }

    /// The calls made so far, which is also the number that the next one has.
    pub fn calls(&self) -> u64 {
        self.0.lock().calls
    }

    /// The bytes read from files so far.
    pub fn bytes_read(&self) -> u64 {
        self.0.lock().bytes_read
    }

    /// The bytes in all files.
    pub fn used_bytes(&self) -> u64 {
        self.0.lock().tree.used_bytes()
    }

    /// Fails the call that is numbered `call`, as [`calls`](Self::calls) counts.
    pub fn fail_call(&self, call: u64, fault: Fault) {
        self.0.lock().planned.insert(call, fault);
    }

    /// [Kills the process](Self::kill_process) just before the call that is numbered `call`.
    pub fn kill_at_call(&self, call: u64) {
        self.0.lock().kill_at = Some(call);
    }

    /// Fails this share of calls, from 0 to 1, each in a random way.
    pub fn fail_randomly(&self, rate: f64) {
        self.0.lock().fault_rate = rate;
    }

    /// Cancels the failures and the kill that are planned or random.
    pub fn stop_failing(&self) {
        let mut machine = self.0.lock();
        machine.planned.clear();
        (machine.kill_at, machine.fault_rate) = (None, 0.0);
    }

    /// Limits [`used_bytes`](Self::used_bytes). A write that passes the limit is cut short there.
    pub fn set_capacity(&self, bytes: Option<u64>) {
        self.0.lock().capacity = bytes;
    }

    /// Makes syncs succeed and do nothing, to show that a test notices.
    pub fn ignore_syncs(&self, ignore: bool) {
        self.0.lock().ignore_syncs = ignore;
    }

    /// Ends the process. What it had not synced stays readable, and stays unsynced.
    pub fn kill_process(&self) {
        self.0.lock().kill();
    }

    /// Ends the process, and keeps, tears or loses each change that was not synced.
    pub fn cut_power(&self) {
        let machine = &mut *self.0.lock();
        machine.kill();
        machine.tree.cut_power(&mut machine.random);
    }
}

impl fmt::Debug for FaultyFileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FaultyFileSystem")
    }
}

impl Machine {
    fn kill(&mut self) {
        self.boot += 1;
        self.locked.clear();
    }

    /// Counts a call of a process from `boot`, and decides how it fails.
    fn begin_call(&mut self, boot: u64) -> io::Result<Option<Fault>> {
        if boot == self.boot && self.kill_at.take_if(|at| *at <= self.calls).is_some() {
            self.kill();
        }
        if boot != self.boot {
            return Err(io::Error::other("the simulated process has ended"));
        }
        let mut fault = self.planned.remove(&self.calls);
        self.calls += 1;
        if self.fault_rate > 0.0 && self.random.chance(self.fault_rate) {
            fault = Some(Fault::ALL[self.random.below(Fault::ALL.len())]);
        }
        Ok(fault)
    }

    fn free_bytes(&self) -> u64 {
        let free = |capacity: u64| capacity.saturating_sub(self.tree.used_bytes());
        self.capacity.map_or(u64::MAX, free)
    }
}
