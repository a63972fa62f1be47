//! bucketlog's transaction log, with its default options and a key for each writer.

use std::{hint::black_box, path::Path};

use anyhow::Result;
use bucketlog_seglog::{NewEntry, SegmentedLog, TransactionLog};

use super::{Log, Value};

pub struct Seglog(SegmentedLog);

impl Log for Seglog {
    fn open(dir: &Path) -> Result<Self> {
        Ok(Self(SegmentedLog::open(dir)?))
    }

    fn append(&self, writer: u64, _: u64, values: &[Value]) -> Result<()> {
        let key = writer.to_le_bytes();
        let batch = Vec::from_iter(values.iter().map(|value| NewEntry::append(&key, value)));
        self.0.write_batch(&batch)?;
        Ok(())
    }

    fn replay(&self) -> Result<u64> {
        Ok(self.0.fold_left(0, |count, entry| {
            black_box(entry.value);
            count + 1
        })?)
    }
}
