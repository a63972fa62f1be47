//! A `TransactionLog` of your own under the buffer. This one compresses each value, and leaves order
//! and durability to the log that it wraps.
//!
//! ```text
//! cargo run -p bucketlog --no-default-features --example custom_log
//! ```

use std::{
    ops::{ControlFlow, RangeInclusive},
    sync::Arc,
    time::Duration,
};

use bucketlog::{
    Options, Parts, ReadOptions, Records, SequentialStore, SystemClock,
    bucket::DirectoryBucket,
    buffer::{LocalBuffer, LocalOptions},
    reporting::LocalReporting,
    seglog::{
        Commit, Compaction, CompactionReport, Error, ErrorKind, NewEntry, Op, Result, SegmentedLog,
        Seq, TransactionLog, Visitor,
    },
};

struct Compressed<L>(L);

impl<L: TransactionLog> TransactionLog for Compressed<L> {
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit> {
        let mut encoder = snap::raw::Encoder::new();
        let values = batch.iter().map(|entry| encoder.compress_vec(entry.value));
        let values: Vec<_> = values
            .collect::<Result<_, _>>()
            .map_err(|cause| Error::new(ErrorKind::InvalidInput, cause))?;
        let mut batch = batch.to_vec();
        for (entry, value) in batch.iter_mut().zip(&values) {
            if entry.op != Op::Delete {
                entry.value = value;
            }
        }
        self.0.submit(&batch)
    }

    fn scan(&self, range: RangeInclusive<Seq>, visit: &mut Visitor<'_>) -> Result<()> {
        let mut outcome = Ok(());
        self.0.scan(range, &mut |entry| {
            if entry.op == Op::Delete {
                return visit(entry);
            }
            match snap::raw::Decoder::new().decompress_vec(entry.value) {
                Ok(value) => {
                    let mut plain = entry;
                    plain.value = &value;
                    visit(plain)
                }
                Err(cause) => {
                    let message = format!("entry {} is damaged: {cause}", entry.seq);
                    outcome = Err(Error::new(ErrorKind::Damaged, message));
                    ControlFlow::Break(())
                }
            }
        })?;
        outcome
    }

    fn next_seq(&self) -> Seq {
        self.0.next_seq()
    }

    fn size(&self) -> u64 {
        self.0.size()
    }

    fn compact(&self, options: &Compaction) -> Result<CompactionReport> {
        self.0.compact(options)
    }

    fn resume(&self) -> Result<()> {
        self.0.resume()
    }

    // The six methods above are the required ones. A wrapper must pass these on too.

    fn sync(&self) -> Result<()> {
        self.0.sync()
    }

    fn close(&self) -> Result<()> {
        self.0.close()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    let open = async || {
        let path = dir.path().join("buffer");
        let log = tokio::task::spawn_blocking(|| SegmentedLog::open(path)).await??;
        let (log, clock) = (Arc::new(Compressed(log)), Arc::new(SystemClock));
        let buffer = LocalBuffer::on_log(log, clock.clone(), LocalOptions::default()).await?;
        let reporting = LocalReporting::open(dir.path().join("reporting")).await?;
        let bucket = Arc::new(DirectoryBucket::new(dir.path().join("objects")));
        let parts = Parts::new(Arc::new(buffer), Arc::new(reporting), bucket, clock);
        Ok::<_, Box<dyn std::error::Error>>(SequentialStore::new(parts, Options::default()).await?)
    };

    let lines = "{\"page\":1}\n{\"page\":2}\n";
    let store = open().await?;
    store.push("visits", Records::parse(lines)?).await?;
    store.close().await?;

    // Nothing was flushed, so the records come back from the log.
    let store = open().await?;
    let stream = store.get_stream("visits", ReadOptions::default()).await?;
    let read = String::from_utf8(stream.read_to_end().await?)?;
    assert_eq!(read, lines);
    print!("{read}");
    Ok(store.shutdown(Duration::from_secs(30)).await?)
}

#[cfg(test)]
mod tests {
    use bucketlog::seglog::{MemoryLog, SegmentedLog, contract};

    use super::Compressed;

    #[test]
    fn it_keeps_the_contract() {
        contract::check(|| Compressed(MemoryLog::new()));
        let dir = tempfile::tempdir().unwrap();
        contract::check_reopening(|| Compressed(SegmentedLog::open(&dir).unwrap()));
    }

    #[test]
    fn the_example_runs() {
        super::main().unwrap();
    }
}
