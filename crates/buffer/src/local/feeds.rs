//! Hands each push, once it is synced, to its store's followers.
//!
//! Nothing here is done under the lock that pushes share, or for a store that nobody follows.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use bucketlog_types::{Generation, Offset, StoreName, Timestamp};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{
        OwnedSemaphorePermit, Semaphore,
        broadcast::{self, error::TryRecvError},
    },
};

use super::indexed_log::IndexedLog;
use crate::{BufferedBlock, Feed, Push, Pushed};

/// A follower that is further behind than this many pushes reads them from the log.
const PUSHES_KEPT: usize = 128;

/// A larger push is read from the log too, within the memory for reads.
const LARGEST_PUSH: u64 = 64 << 10;

/// What all followers together may leave untaken.
const KEPT_BYTES: usize = 16 << 20;

struct Synced {
    generation: Generation,
    blocks: Vec<BufferedBlock>,
    _memory: OwnedSemaphorePermit,
}

/// Removing a store's sender ends its feeds, whose followers then look for themselves.
type Senders = Mutex<BTreeMap<StoreName, broadcast::Sender<Arc<Synced>>>>;

pub(super) struct Feeds {
    senders: Arc<Senders>,
    memory: Arc<Semaphore>,
    indexed: Arc<IndexedLog>,
}

impl Feeds {
    pub fn new(indexed: &Arc<IndexedLog>) -> Self {
        let senders = Arc::<Senders>::default();
        if let Some(tenure) = indexed.tenure.clone() {
            let senders = Arc::clone(&senders);
            tokio::spawn(async move {
                tenure.ended().await;
                end_all(&senders);
            });
        }
        Self {
            senders,
            memory: Arc::new(Semaphore::new(KEPT_BYTES)),
            indexed: Arc::clone(indexed),
        }
    }

    pub fn subscribe(&self, store: &StoreName) -> Subscription {
        let mut senders = self.senders.lock();
        let sender =
            (senders.entry(store.clone())).or_insert_with(|| broadcast::Sender::new(PUSHES_KEPT));
        Subscription {
            pushes: Some(sender.subscribe()),
            store: store.clone(),
            senders: Arc::clone(&self.senders),
        }
    }

    /// Comes before a change to the store.
    pub fn change<'a>(&'a self, store: &'a StoreName) -> PendingChange<'a> {
        PendingChange {
            feeds: self,
            store: Some(store),
        }
    }

    pub fn end_all(&self) {
        end_all(&self.senders);
    }
}

fn end_all(senders: &Senders) {
    drop(std::mem::take(&mut *senders.lock()));
}

fn end(senders: &Senders, store: &StoreName) {
    // Dropped outside the lock, since that wakes the followers.
    let ended = senders.lock().remove(store);
    drop(ended);
}

/// Ends the store's feeds when it is dropped, unless it was a push and is [published](Self::publish).
/// A call that fails or is dropped may still have changed the store, so this is no step of the call.
pub(super) struct PendingChange<'a> {
    feeds: &'a Feeds,
    store: Option<&'a StoreName>,
}

impl PendingChange<'_> {
    /// The change has stored nothing.
    pub fn cancel(mut self) {
        self.store = None;
    }

    pub fn publish(self, push: &Push, pushed: &Pushed, pushed_at: Timestamp) {
        // It may have created the store, which those who wait for that must see for themselves.
        if pushed.count == 0 && pushed.offset == Offset::ZERO {
            return;
        }
        let senders = &self.feeds.senders;
        let sender = self
            .store
            .and_then(|store| senders.lock().get(store).cloned());
        let Some(sender) = sender.filter(|_| pushed.count > 0 && !pushed.repeated) else {
            return self.cancel();
        };
        let bytes = Some(push.plain_bytes()).filter(|bytes| *bytes <= LARGEST_PUSH);
        let memory = Arc::clone(&self.feeds.memory);
        let Some(memory) = bytes.and_then(|bytes| memory.try_acquire_many_owned(bytes as u32).ok())
        else {
            return;
        };
        let blocks = push.blocks.iter().scan(pushed.offset, |offset, block| {
            let own = std::mem::replace(offset, *offset + block.count);
            Some(BufferedBlock::new(own, pushed_at, block.clone()))
        });
        let synced = Synced {
            generation: pushed.generation,
            blocks: blocks.collect(),
            _memory: memory,
        };
        sender.send(Arc::new(synced)).ok();
        self.cancel();
    }
}

impl Drop for PendingChange<'_> {
    fn drop(&mut self) {
        let (
            Some(store),
            Feeds {
                senders, indexed, ..
            },
        ) = (self.store, self.feeds)
        else {
            return;
        };
        end(senders, store);
        // On a remote log, a follower that looks now does not wait for a dropped call's write.
        if indexed.tenure.is_some()
            && let (Some(write), Ok(runtime)) = (indexed.write_under_way(), Handle::try_current())
        {
            let (senders, store) = (Arc::clone(senders), store.clone());
            runtime.spawn(async move {
                write.await.ok();
                end(&senders, &store);
            });
        }
    }
}

pub(super) struct Subscription {
    /// `None` once it has ended.
    pushes: Option<broadcast::Receiver<Arc<Synced>>>,
    store: StoreName,
    senders: Arc<Senders>,
}

impl Subscription {
    /// Waits for any change.
    pub async fn changed(&mut self) {
        if let Some(pushes) = &mut self.pushes {
            pushes.recv().await.ok();
        }
    }

    /// Gives `None` if the feed has ended or has a gap. Pushes from several threads can come out of
    /// order, which is a gap too.
    async fn take(
        &mut self,
        generation: Generation,
        mut offset: Offset,
    ) -> Option<Vec<BufferedBlock>> {
        let pushes = self.pushes.as_mut()?;
        let (mut blocks, mut bytes) = (Vec::new(), 0);
        while bytes < LARGEST_PUSH {
            let push = match pushes.try_recv() {
                Err(TryRecvError::Empty) if blocks.is_empty() => pushes.recv().await.ok()?,
                Err(TryRecvError::Empty) => break,
                received => received.ok()?,
            };
            for block in &push.blocks {
                if push.generation != generation || block.offset > offset {
                    return None;
                }
                if block.range().end > offset {
                    (offset, bytes) = (block.range().end, bytes + block.block.plain_bytes);
                    blocks.push(block.clone());
                }
            }
        }
        // What a delete or a trim has overtaken is not given out.
        (!pushes.is_closed()).then_some(blocks)
    }
}

#[async_trait]
impl Feed for Subscription {
    async fn next(&mut self, generation: Generation, offset: Offset) -> Vec<BufferedBlock> {
        let blocks = self.take(generation, offset).await;
        blocks.unwrap_or_else(|| {
            self.pushes = None;
            Vec::new()
        })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.pushes = None;
        let mut senders = self.senders.lock();
        if (senders.get(&self.store)).is_some_and(|sender| sender.receiver_count() == 0) {
            senders.remove(&self.store);
        }
    }
}
