//! A sorted table in sled that nothing depends on.
//!
//! sled's `flush` does not survive a power cut, and its content means nothing to the next process
//! anyway. So each process begins with an empty table, and if sled fails, as on a full disk, the table
//! starts again in memory. No call here can fail, and every call may block.

use std::{
    collections::BTreeMap,
    fs,
    ops::Range,
    path::{Path, PathBuf},
};

type Memory = BTreeMap<Vec<u8>, Vec<u8>>;

pub(super) struct LockTable {
    /// Where sled is still to be opened. A process that only reads never gets that far.
    unopened: Option<PathBuf>,
    sled: Option<sled::Db>,
    memory: Memory,
    /// How often the content has been lost.
    pub losses: u64,
}

impl LockTable {
    pub fn new(dir: Option<PathBuf>) -> Self {
        Self {
            unopened: dir,
            sled: None,
            memory: Memory::new(),
            losses: 0,
        }
    }

    pub fn get(&mut self, key: &[u8]) -> Option<Vec<u8>> {
        self.either(
            |sled| Ok(sled.get(key)?.map(|value| value.to_vec())),
            |memory| memory.get(key).cloned(),
        )
    }

    pub fn insert(&mut self, key: &[u8], value: &[u8]) {
        self.either(
            |sled| sled.insert(key, value).map(drop),
            |memory| drop(memory.insert(key.into(), value.into())),
        );
    }

    pub fn remove(&mut self, key: &[u8]) {
        self.either(
            |sled| sled.remove(key).map(drop),
            |memory| drop(memory.remove(key)),
        );
    }

    pub fn keys(&mut self, range: &Range<Vec<u8>>) -> Vec<Vec<u8>> {
        self.either(
            |sled| {
                sled.range(range.clone())
                    .keys()
                    .map(|key| Ok(key?.to_vec()))
                    .collect()
            },
            |memory| {
                memory
                    .range(range.clone())
                    .map(|(key, _)| key.clone())
                    .collect()
            },
        )
    }

    fn either<T>(
        &mut self,
        in_sled: impl FnOnce(&sled::Db) -> sled::Result<T>,
        in_memory: impl FnOnce(&mut Memory) -> T,
    ) -> T {
        let opened = self.unopened.take().map_or(Ok(()), |dir| {
            open_empty(&dir).map(|sled| self.sled = Some(sled))
        });
        match opened.and_then(|()| self.sled.as_ref().map(in_sled).transpose()) {
            Ok(Some(answer)) => return answer,
            Ok(None) => {}
            Err(cause) => {
                tracing::warn!(%cause, "sled failed; locks and timestamps stay in memory from here on");
                self.sled = None;
                self.losses += 1;
            }
        }
        in_memory(&mut self.memory)
    }
}

fn open_empty(dir: &Path) -> sled::Result<sled::Db> {
    // Only sled's own files go: the folder may be one that a user already had.
    for file in fs::read_dir(dir).into_iter().flatten() {
        let file = file?;
        match &*file.file_name().to_string_lossy() {
            "blobs" => fs::remove_dir_all(file.path())?,
            name if name == "conf" || name == "db" || name.starts_with("snap.") => {
                fs::remove_file(file.path())?
            }
            _ => {}
        }
    }
    sled::Config::new()
        .path(dir)
        .cache_capacity(1 << 20)
        .segment_size(64 << 10)
        .flush_every_ms(None)
        .open()
}
