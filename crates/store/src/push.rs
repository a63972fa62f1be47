//! Pushing: compress what is large, hand it to the buffer, and start a persist if it sealed a batch.

use std::{sync::Arc, time::Duration};

use bucketlog_buffer::{ProducerStamp, Push, Pushed};
use bucketlog_types::{
    Codec, Error, ErrorKind, Generation, Offset, Records, Result, StoreName, blocking::compute,
    limits::MAX_PUSH_BYTES,
};
use tokio::time::{Instant, timeout};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    background::Job,
    engine::Engine,
    object::{Compressor, MIN_BLOCK_BYTES},
};

/// Room can also come from another node or a freed disk, which wake nobody.
const ROOM_POLL: Duration = Duration::from_millis(250);

/// Conditions on a push. One that does not hold is a [`Conflict`](ErrorKind::Conflict), and stores nothing.
#[derive(Debug, Clone, Default)]
pub struct PushOptions {
    expect_offset: Option<Offset>,
    expect_generation: Option<Generation>,
    producer: Option<(String, u64)>,
}

impl PushOptions {
    /// Stores the records only if the store's count is `offset`.
    #[must_use]
    pub fn expect_offset(mut self, offset: impl Into<Offset>) -> Self {
        self.expect_offset = Some(offset.into());
        self
    }

    /// Stores the records only if the store exists, in this generation.
    #[must_use]
    pub fn generation(mut self, generation: impl Into<Generation>) -> Self {
        self.expect_generation = Some(generation.into());
        self
    }

    /// Makes the push safe to repeat. `seq` counts this producer's pushes to the store, from 0.
    ///
    /// A repeat of the producer's latest push gets its first answer and stores nothing, after a
    /// restart too. A producer that is idle for [a day](bucketlog_buffer::PRODUCER_EXPIRY) is forgotten.
    #[must_use]
    pub fn producer(mut self, id: impl Into<String>, seq: u64) -> Self {
        self.producer = Some((id.into(), seq));
        self
    }
}

impl Engine {
    pub async fn push(
        self: &Arc<Self>,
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
        let codec = self.options.codec;
        let push = compute(size, move || prepare(records, options, codec)).await?;
        self.ready_to_write().await?;

        let pushed = self.push_when_there_is_room(store, &push).await?;
        if pushed.sealed {
            self.start(Job::Persist(store.clone()));
        }
        Ok(pushed)
    }

    async fn push_when_there_is_room(
        self: &Arc<Self>,
        store: &StoreName,
        push: &Push,
    ) -> Result<Pushed> {
        let mut waiting_since = None;
        loop {
            let attempt = async { self.buffer.push(store, push, self.options.limits).await };
            let refusal = match self.tasks.admit(attempt).await {
                Err(refusal) if refusal.kind() == ErrorKind::Full => refusal,
                outcome => return outcome,
            };
            self.start(Job::MakeRoom);
            let left = self
                .options
                .full_wait
                .saturating_sub(waiting_since.get_or_insert_with(Instant::now).elapsed());
            if left.is_zero() || self.tasks.is_stopping() {
                let reason = match self.jobs.failure() {
                    Some(failure) => format!("uploads are failing: {failure}"),
                    None => "uploads are slower than pushes; try again shortly".to_owned(),
                };
                return Err(Error::new(ErrorKind::Full, format!("{refusal}; {reason}")));
            }
            timeout(left.min(ROOM_POLL), self.emptied.notified())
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
