//! raft-engine, with a Raft group for each writer.

use std::{hint::black_box, path::Path};

use anyhow::Result;
use protobuf::well_known_types::BytesValue;
use raft_engine::{Config, Engine, LogBatch, MessageExt, ReadableSize};

use super::{Log, Value};

/// The most entries that one fetch brings into memory.
const FETCH: u64 = 1000;

pub struct RaftEngine(Engine);

/// An entry must know its index, which takes the place of the value's first bytes.
struct Indexed;

impl MessageExt for Indexed {
    type Entry = BytesValue;

    fn index(entry: &BytesValue) -> u64 {
        entry
            .value
            .first_chunk()
            .map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}

impl Log for RaftEngine {
    fn open(dir: &Path) -> Result<Self> {
        Ok(Self(Engine::open(Config {
            dir: dir.to_string_lossy().into_owned(),
            // Compressing random bytes would only cost it time.
            batch_compression_threshold: ReadableSize(0),
            ..Config::default()
        })?))
    }

    fn append(&self, writer: u64, before: u64, values: &[Value]) -> Result<()> {
        let entry = |(index, value): (u64, &Value)| {
            let mut entry = BytesValue::new();
            entry.value = value.to_vec();
            entry.value[..8].copy_from_slice(&index.to_le_bytes());
            entry
        };
        let entries = Vec::from_iter((before + 1..).zip(values).map(entry));
        let mut batch = LogBatch::default();
        batch.add_entries::<Indexed>(writer, &entries)?;
        self.0.write(&mut batch, true)?;
        Ok(())
    }

    fn replay(&self) -> Result<u64> {
        let (mut count, mut entries) = (0, Vec::new());
        for group in self.0.raft_groups() {
            let end = self.0.last_index(group).unwrap_or(0) + 1;
            for first in (1..end).step_by(FETCH as usize) {
                entries.clear();
                let end = end.min(first + FETCH);
                self.0
                    .fetch_entries_to::<Indexed>(group, first, end, None, &mut entries)?;
                count += black_box(&entries).len() as u64;
            }
        }
        Ok(count)
    }
}
