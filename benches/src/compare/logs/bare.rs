//! One plain file, for scale: a write and a sync for each batch, and no other work.

use std::{fs::File, hint::black_box, io::Write, os::unix::fs::FileExt, path::Path};

use anyhow::Result;

use super::{Log, VALUE_BYTES, Value};

pub struct BareFile(File);

impl Log for BareFile {
    fn open(dir: &Path) -> Result<Self> {
        let mut options = File::options();
        options.read(true).append(true).create(true);
        Ok(Self(options.open(dir.join("log"))?))
    }

    fn append(&self, _: u64, _: u64, values: &[Value]) -> Result<()> {
        (&self.0).write_all(values.as_flattened())?;
        Ok(self.0.sync_data()?)
    }

    /// Computes each value's checksum, though there is none to compare it with.
    fn replay(&self) -> Result<u64> {
        let len = self.0.metadata()?.len();
        let mut buffer = vec![0; 256 << 10];
        for position in (0..len).step_by(buffer.len()) {
            buffer.truncate((len - position) as usize);
            self.0.read_exact_at(&mut buffer, position)?;
            for value in buffer.chunks(VALUE_BYTES) {
                black_box(crc32fast::hash(value));
            }
        }
        Ok(len / VALUE_BYTES as u64)
    }
}
