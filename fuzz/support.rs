//! What the targets share: a store in memory with a little of everything in it, to be damaged.

use std::{sync::Arc, time::Duration};

use bucketlog::{
    Codec, OnLoss, Options, Parts, PushOptions, ReadOptions, Records, Result, SequentialStore,
    Timestamp,
    bucket::{Bucket, MemoryBucket},
    buffer::{LocalBuffer, LocalOptions},
    reporting::LocalReporting,
};
use bucketlog_seglog::MemoryLog;
use bucketlog_types::{ManualClock, WriterId};

/// Runs `work` on this thread alone. It must end, so waiting for ever is a failure.
pub fn run<T>(work: impl Future<Output = T>) -> T {
    bucketlog_types::blocking::run_inline_on_this_thread();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let limited = async { tokio::time::timeout(Duration::from_secs(60), work).await };
    runtime.block_on(limited).expect("a call never returned")
}

/// Changes `bytes` as the fuzzer says: each edit takes out some bytes at a place, and puts others in.
pub fn edit(bytes: &mut Vec<u8>, (at, removed, inserted): (u16, u8, &[u8])) {
    let start = usize::from(at) % (bytes.len() + 1);
    let end = bytes.len().min(start + usize::from(removed));
    bytes.splice(start..end, inserted.iter().copied());
}

/// A copy of `sample`, in which `damage` has had the key and the bytes of one object.
pub async fn copy_with_damage(
    sample: &MemoryBucket,
    which: u8,
    damage: impl Fn(&mut Vec<u8>, &mut Vec<u8>),
) -> Result<MemoryBucket> {
    let (bucket, objects) = (MemoryBucket::new(), sample.list_all("").await?);
    for (number, object) in objects.iter().enumerate() {
        let mut body = sample.get(&object.key, None).await?.unwrap().to_vec();
        let mut key = object.key.clone().into_bytes();
        if number == usize::from(which) % objects.len() {
            damage(&mut key, &mut body);
        }
        let key = String::from_utf8_lossy(&key);
        bucket.put_new(&key, body.into()).await?;
    }
    Ok(bucket)
}

/// What a store keeps.
#[derive(Default)]
pub struct Stored {
    pub buffer: Arc<MemoryLog>,
    pub reporting: Arc<MemoryLog>,
    pub bucket: MemoryBucket,
}

impl Stored {
    /// Objects in both codecs and two generations, a merge, a trim, a tombstone, a close, a cursor, a
    /// producer, and sealed and open batches.
    pub async fn sample() -> Result<Self> {
        let records = || Records::parse(r#"{"n":1}{"m":[2]}"#);
        let first = Self::default();
        let store = SequentialStore::new(first.parts(1).await?, options()).await?;
        for name in ["a", "a", "b", "c", "c"] {
            store.push(name, records()?).await?;
            store.flush(name).await?;
        }
        store.delete("b").await?;
        store.merge("c").await?;
        store.close_store("c").await?;

        let second = Self::on(&first.bucket);
        let options = options().codec(Codec::Zstd).flush_bytes(30);
        let recovery = SequentialStore::recover(second.parts(2).await?, options, OnLoss::Refuse);
        let (store, _) = recovery.await?;
        store.push("a", records()?).await?;
        store.set_cursor("a", "worker", 4).await?;
        store.flush("a").await?;
        store.trim("a", 3).await?;
        for seq in 0..3 {
            let options = PushOptions::default().producer("p", seq);
            store.push_with("a", records()?, options).await?;
        }
        Ok(second)
    }

    pub fn on(bucket: &MemoryBucket) -> Self {
        Self {
            bucket: bucket.clone(),
            ..Self::default()
        }
    }

    pub async fn parts(&self, writer: u128) -> Result<Parts> {
        let clock = Arc::new(ManualClock::new(Timestamp::from_millis(1000)));
        let options = LocalOptions::default().writer_id(WriterId::new(writer));
        let buffer = LocalBuffer::on_log(self.buffer.clone(), clock.clone(), options).await?;
        let options = bucketlog::reporting::LocalOptions::default().background_threads(false);
        let reporting = LocalReporting::on_log(self.reporting.clone(), options).await?;
        let bucket = Arc::new(self.bucket.clone());
        Ok(Parts::new(
            Arc::new(buffer),
            Arc::new(reporting),
            bucket,
            clock,
        ))
    }
}

pub fn options() -> Options {
    Options::default().timer(false).full_wait(Duration::ZERO)
}

/// Makes each kind of call. Any may fail, and none may panic or hang.
pub async fn exercise(store: &SequentialStore) {
    for info in store.list(None, 3).await.unwrap_or_default() {
        let name = &*info.name;
        if let Ok(stream) = store.get_stream(name, ReadOptions::default()).await {
            stream.read_to_end().await.ok();
        }
        store.push(name, Records::parse("{}").unwrap()).await.ok();
        store.cursors(name).await.ok();
        store.set_cursor(name, "worker", info.count).await.ok();
        store.merge(name).await.ok();
        store.close_store(name).await.ok();
        store.verify(Some(name)).await.ok();
        store
            .trim_older_than(name, Duration::from_millis(1))
            .await
            .ok();
        store.trim(name, info.count).await.ok();
        store.delete(name).await.ok();
    }
}
