//! What the tests share.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use bucketlog_seglog::{
    Access, Compaction, FaultyFileSystem, NewEntry, Op, Options, OwnedEntry, Result, SegmentedLog,
    TransactionLog,
};

pub const DIR: &str = "/data/log";

/// Options for a log on `disk` that does nothing unless it is asked to.
pub fn simulated(disk: &FaultyFileSystem, segment_bytes: u64) -> Options {
    Options::default()
        .file_system(disk.mount())
        .background_threads(false)
        .clock(|| 1_700_000_000_000)
        .segment_bytes(segment_bytes)
}

pub fn open(disk: &FaultyFileSystem, segment_bytes: u64) -> Result<SegmentedLog> {
    SegmentedLog::open_with(DIR, simulated(disk, segment_bytes))
}

pub fn read_all(log: &impl TransactionLog) -> Result<Vec<OwnedEntry>> {
    let mut entries = Vec::new();
    log.for_each(|entry| entries.push(entry.into()))?;
    Ok(entries)
}

/// The map that `entries` build: under each key, its put and the appends after it.
pub fn map_of(entries: &[OwnedEntry]) -> BTreeMap<&[u8], Vec<&OwnedEntry>> {
    let mut map: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in entries {
        if entry.op != Op::Append {
            map.remove(&entry.key[..]);
        }
        if entry.op != Op::Delete {
            map.entry(&entry.key[..]).or_default().push(entry);
        }
    }
    map
}

pub const LARGE: u64 = 32 << 20;

pub fn numbers(log: &impl TransactionLog) -> Vec<u64> {
    read_all(log)
        .unwrap()
        .iter()
        .map(|entry| entry.seq.get())
        .collect()
}

/// Writes `count` batches of one put each, under keys that no other entry has.
pub fn fill(log: &impl TransactionLog, count: u64, value_len: usize) {
    for _ in 0..count {
        let key = log.next_seq().to_string();
        log.write(NewEntry::put(key.as_bytes(), &vec![b'v'; value_len]))
            .unwrap();
    }
}

pub fn dropping_deletes(options: Compaction) -> Compaction {
    options.drop_deletes_older_than(Duration::ZERO)
}

/// The log's files whose names end in `ending`, in order.
pub fn files(disk: &FaultyFileSystem, ending: &str) -> Vec<PathBuf> {
    let names = disk.mount().list(DIR.as_ref()).unwrap();
    let names = names.iter().filter(|name| name.ends_with(ending));
    names.map(|name| Path::new(DIR).join(name)).collect()
}

pub fn read_file(disk: &FaultyFileSystem, path: &Path) -> Vec<u8> {
    let file = disk.mount().open(path, Access::Read).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    bytes
}

pub fn write_file(disk: &FaultyFileSystem, path: &Path, bytes: &[u8]) {
    let file = disk.mount().open(path, Access::Create).unwrap();
    file.write_at(bytes, 0).unwrap();
    file.sync().unwrap();
    disk.mount().sync_dir(DIR.as_ref()).unwrap();
}

pub fn edit_file(disk: &FaultyFileSystem, path: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = read_file(disk, path);
    edit(&mut bytes);
    write_file(disk, path, &bytes);
}

pub fn contents(disk: &FaultyFileSystem) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = files(disk, "").into_iter();
    paths
        .map(|path| (path.clone(), read_file(disk, &path)))
        .collect()
}

pub fn copy_of(disk: &FaultyFileSystem, seed: u64) -> FaultyFileSystem {
    let copy = FaultyFileSystem::new(seed);
    let mount = copy.mount();
    mount.create_dir_all(DIR.as_ref()).unwrap();
    Path::new(DIR)
        .ancestors()
        .for_each(|dir| mount.sync_dir(dir).unwrap());
    contents(disk)
        .iter()
        .for_each(|(path, bytes)| write_file(&copy, path, bytes));
    copy
}

/// A disk with `count` entries of `fill`, as a killed process leaves it or after a clean close.
pub fn filled_disk(segment_bytes: u64, count: u64, closed: bool) -> FaultyFileSystem {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, segment_bytes).unwrap();
    fill(&log, count, 20);
    if !closed {
        disk.kill_process();
    }
    disk
}

/// Waits for something that a background thread does.
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "it never happened"
        );
        thread::sleep(Duration::from_millis(2));
    }
}

/// The smallest runtime there is.
pub fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = std::pin::pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
