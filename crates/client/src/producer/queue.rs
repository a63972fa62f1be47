//! The records that wait for their push. They are checked as they come, so a bad one fails no batch.

use std::collections::VecDeque;

use bucketlog_types::{Error, ErrorKind, Offset, RecordsBuilder, Result};
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore, oneshot};

use super::{Receipt, outcome::Awaited};

/// All are in bytes.
#[derive(Debug)]
pub struct Sizes {
    /// Of all batches together, with the one under way.
    pub memory: u32,
    /// Of a batch, unless it is a single record.
    pub batch: usize,
    /// Of the largest push that the server takes.
    pub body: u64,
}

#[derive(Debug)]
pub struct Queue {
    sizes: Sizes,
    /// A permit for each byte of memory.
    room: Semaphore,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Debug, Default)]
struct State {
    /// Oldest first. Only the last takes more records, and none is empty.
    batches: VecDeque<Batch>,
    taken: u64,
    is_closed: bool,
}

#[derive(Debug)]
pub struct Batch {
    pub records: RecordsBuilder,
    /// What its records took of the room.
    pub permits: usize,
    pub tell: oneshot::Sender<Result<Offset>>,
    told: Awaited<Result<Offset>>,
}

impl Batch {
    fn new() -> Self {
        let (tell, told) = oneshot::channel();
        Self {
            records: RecordsBuilder::new(),
            permits: 0,
            tell,
            told: told.shared(),
        }
    }

    fn add(&mut self, json: &[u8], permits: u32) -> Result<Receipt> {
        let index = self.records.count();
        self.records.push_only(json)?;
        self.permits += permits as usize;
        let batch = self.told.clone();
        Ok(Receipt { batch, index })
    }
}

impl Queue {
    pub fn new(sizes: Sizes) -> Self {
        Self {
            room: Semaphore::new(sizes.memory as usize),
            sizes,
            state: Mutex::default(),
            changed: Notify::new(),
        }
    }

    pub async fn add(&self, json: &[u8]) -> Result<Receipt> {
        let (size, sizes) = (json.len() + 1, &self.sizes);
        if size as u64 > sizes.body {
            let message = format!(
                "the record has {size} bytes, and the server takes {} at once",
                sizes.body
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let permits = size.min(sizes.memory as usize) as u32;
        let room = (self.room.acquire_many(permits).await).map_err(|_| closed())?;
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(closed());
        }
        let receipt = match state.batches.back_mut() {
            Some(last) if last.records.size() + size <= sizes.batch => last.add(json, permits)?,
            _ => {
                let mut batch = Batch::new();
                let receipt = batch.add(json, permits)?;
                state.batches.push_back(batch);
                self.changed.notify_one();
                receipt
            }
        };
        state.taken += 1;
        room.forget();
        Ok(receipt)
    }

    /// Waits for the oldest batch. There is none once the queue is closed and empty.
    pub async fn next_batch(&self) -> Option<Batch> {
        loop {
            {
                let mut state = self.state.lock();
                if state.is_closed || !state.batches.is_empty() {
                    return state.batches.pop_front();
                }
            }
            self.changed.notified().await;
        }
    }

    /// Gives back the room of a batch that is done with.
    pub fn release(&self, permits: usize) {
        self.room.add_permits(permits);
    }

    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.room.close();
        self.changed.notify_one();
    }

    /// Closes it with nobody to deliver the rest, whose receipts then fail.
    pub fn abandon(&self) {
        self.close();
        self.state.lock().batches.clear();
    }

    /// How many records it has ever taken.
    pub fn taken(&self) -> u64 {
        self.state.lock().taken
    }
}

fn closed() -> Error {
    Error::new(
        ErrorKind::Closed,
        "the producer is closed, and takes no more records",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &[u8] = br#"{"n":100}"#;

    fn queue(memory: u32, batch: usize) -> Queue {
        Queue::new(Sizes {
            memory,
            batch,
            body: 100,
        })
    }

    /// `None` if it has to wait.
    fn add(queue: &Queue, json: &[u8]) -> Option<Result<u64, ErrorKind>> {
        let added = queue.add(json).now_or_never()?;
        Some(
            added
                .map(|receipt| receipt.index)
                .map_err(|refusal| refusal.kind()),
        )
    }

    fn next_batch(queue: &Queue) -> Option<Batch> {
        queue.next_batch().now_or_never().unwrap()
    }

    #[test]
    fn a_batch_holds_its_memory_until_it_is_done_with() {
        let queue = queue(30, 20);
        let added = [(); 4].map(|()| add(&queue, RECORD));
        assert_eq!(added, [Some(Ok(0)), Some(Ok(1)), Some(Ok(0)), None]);
        let under_way = next_batch(&queue).unwrap();
        assert_eq!(add(&queue, RECORD), None);
        queue.release(under_way.permits);
        let added = [(); 3].map(|()| add(&queue, RECORD));
        assert_eq!(added, [Some(Ok(1)), Some(Ok(0)), None]);
    }

    #[test]
    fn a_record_larger_than_the_memory_goes_alone() {
        let (queue, large) = (queue(15, 100), br#"{"name":"more than all"}"#);
        assert_eq!(
            [add(&queue, RECORD), add(&queue, large)],
            [Some(Ok(0)), None]
        );
        queue.release(next_batch(&queue).unwrap().permits);
        assert_eq!(
            [add(&queue, large), add(&queue, b"{}")],
            [Some(Ok(0)), None]
        );
    }

    #[test]
    fn a_refused_record_takes_no_place_and_no_memory() {
        let queue = queue(20, 20);
        for index in 0..2 {
            for bad in ["", "7", "[{}]", "{", "{}{}", "{}\n{}", "{},"] {
                let refused = add(&queue, bad.as_bytes());
                assert_eq!(refused, Some(Err(ErrorKind::InvalidInput)), "{bad}");
            }
            assert_eq!(add(&queue, &[b' '; 100]), Some(Err(ErrorKind::TooLarge)));
            assert_eq!(add(&queue, b" {\n\"n\":1}"), Some(Ok(index)));
        }
        queue.close();
        assert_eq!(add(&queue, RECORD), Some(Err(ErrorKind::Closed)));
        let records = next_batch(&queue).unwrap().records.finish();
        assert_eq!(records.lines(), "{\"n\":1}\n{\"n\":1}\n");
        assert!(next_batch(&queue).is_none());
    }
}
