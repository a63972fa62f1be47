//! The pusher compresses what is large, hands it to the buffer, and starts a persist if that sealed a batch.

mod options;

use std::{sync::Arc, time::Duration};

use bucketlog_buffer::{Buffer, Limits, ProducerStamp, Push, Pushed};
use bucketlog_types::{
    Codec, Error, ErrorKind, Records, Result, StoreName, blocking::compute, limits::MAX_PUSH_BYTES,
};
pub use options::PushOptions;
use tokio::time::{Instant, timeout};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    Options, Parts,
    fence::Fence,
    object::{Compressor, MIN_BLOCK_BYTES},
    persist::Persister,
    schedule::Scheduler,
    upkeep::Upkeep,
};

/// Room can also come from another node or a freed disk, which wake nobody.
const ROOM_POLL: Duration = Duration::from_millis(250);

pub(crate) struct Pusher {
    buffer: Arc<dyn Buffer>,
    fence: Arc<Fence>,
    scheduler: Arc<Scheduler>,
    persister: Arc<Persister>,
    upkeep: Arc<Upkeep>,
    codec: Codec,
    limits: Limits,
    full_wait: Duration,
}

impl Pusher {
    pub fn new(
        parts: &Parts,
        options: &Options,
        fence: &Arc<Fence>,
        scheduler: &Arc<Scheduler>,
        persister: &Arc<Persister>,
        upkeep: &Arc<Upkeep>,
    ) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            fence: Arc::clone(fence),
            scheduler: Arc::clone(scheduler),
            persister: Arc::clone(persister),
            upkeep: Arc::clone(upkeep),
            codec: options.codec,
            limits: options.limits,
            full_wait: options.full_wait,
        }
    }

    pub async fn push(
        &self,
        store: &StoreName,
        records: Records,
        options: PushOptions,
    ) -> Result<Pushed> {
        let size = records.lines().len() as u64;
        if size - records.count() > MAX_PUSH_BYTES as u64 {
            let message = format!(
                "a push holds at most {} MiB of records; send less at once",
                MAX_PUSH_BYTES >> 20
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let codec = self.codec;
        let push = compute(size, move || prepare(records, options, codec)).await?;
        self.scheduler.check_not_stopping()?;
        self.fence.allow_push().await?;

        let pushed = self.push_when_there_is_room(store, &push).await?;
        if pushed.sealed {
            self.persister.start(store.clone());
        }
        Ok(pushed)
    }

    async fn push_when_there_is_room(&self, store: &StoreName, push: &Push) -> Result<Pushed> {
        let mut waiting_since = None;
        loop {
            let attempt = async { self.buffer.push(store, push, self.limits).await };
            let refusal = match self.scheduler.admit(attempt).await {
                Err(refusal) if refusal.kind() == ErrorKind::Full => refusal,
                outcome => return outcome,
            };
            self.upkeep.make_room();
            let left = self
                .full_wait
                .saturating_sub(waiting_since.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() || self.scheduler.is_stopping() {
                let reason = match self.scheduler.failure() {
                    Some(failure) => format!("uploads are failing: {failure}"),
                    None => "uploads are slower than pushes; try again shortly".to_owned(),
                };
                return Err(Error::new(ErrorKind::Full, format!("{refusal}; {reason}")));
            }
            timeout(left.min(ROOM_POLL), self.persister.released())
                .await
                .ok();
        }
    }
}

fn prepare(records: Records, options: PushOptions, codec: Codec) -> Result<Push> {
    let stamp = |(id, seq): (String, u64)| ProducerStamp::new(&id, seq, xxh3_128(records.lines()));
    let producer = options.producer.map(stamp).transpose()?;
    let lines = records.lines().clone();
    let mut push = Push::from(records);
    if lines.len() >= MIN_BLOCK_BYTES {
        push.blocks = Compressor::new(codec)?.blocks(&lines)?;
    }
    push.expect_offset = options.expect_offset;
    push.expect_generation = options.expect_generation;
    push.producer = producer;
    Ok(push)
}
