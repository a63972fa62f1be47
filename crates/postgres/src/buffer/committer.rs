//! The task that stores a node's pushes. Those that arrive during one transaction share the next,
//! or join this one while it has written nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bucketlog_buffer::{Limits, Push, Pushed};
use bucketlog_types::{Result, StoreName};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::{batches, followers::Followers, group::Group, producers, stores::Loaded};
use crate::db::{Database, Guard, closed};

/// A group takes no more pushes once it has this many, or this many bytes.
pub(super) const GROUP_PUSHES: usize = 4096;
const GROUP_BYTES: u64 = 8 << 20;

/// The most that may join a transaction, whose time limit was set without it.
const LATE_BYTES: u64 = 256 << 10;

/// How long a node goes on from one sum of the buffer's size. A shared counter would put the pushes
/// of all stores and nodes in one line.
const RECOUNT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Request {
    pub store: StoreName,
    pub push: Push,
    pub limits: Limits,
    pub answer: oneshot::Sender<Result<Pushed>>,
}

impl Request {
    fn stored_bytes(&self) -> u64 {
        let blocks = self.push.blocks.iter();
        blocks.map(|block| block.bytes.len() as u64).sum()
    }

    /// Whether a transaction that has read the `locked` stores knows all that decides this push.
    fn can_join(&self, locked: &BTreeSet<StoreName>, group: &Group, room: u64) -> bool {
        locked.contains(&self.store)
            && self.push.producer.is_none()
            && self.stored_bytes() <= room
            && (self
                .limits
                .check_room(group.buffered, self.push.plain_bytes()))
            .is_ok()
    }
}

/// The pushes that wait, in order.
struct Queue {
    /// One that has been looked at and left.
    head: Option<Request>,
    rest: mpsc::Receiver<Request>,
}

impl Queue {
    async fn next(&mut self) -> Option<Request> {
        match self.head.take() {
            None => self.rest.recv().await,
            head => head,
        }
    }

    fn next_if(&mut self, is_wanted: impl FnOnce(&Request) -> bool) -> Option<Request> {
        self.head = self.head.take().or_else(|| self.rest.try_recv().ok());
        self.head.take_if(|request| is_wanted(request))
    }
}

pub(super) struct Committer {
    queue: Queue,
    database: Arc<Database>,
    followers: Arc<Followers>,
    /// The buffer's size when it was last summed, and what this node has pushed since.
    buffered: u64,
    counted_at: Option<Instant>,
}

impl Committer {
    pub fn new(
        requests: mpsc::Receiver<Request>,
        database: Arc<Database>,
        followers: Arc<Followers>,
    ) -> Self {
        Self {
            queue: Queue {
                head: None,
                rest: requests,
            },
            database,
            followers,
            buffered: 0,
            counted_at: None,
        }
    }

    pub async fn run(mut self, closing: CancellationToken) {
        while let Some(Some(first)) = closing.run_until_cancelled(self.queue.next()).await {
            let mut bytes = first.stored_bytes();
            let mut requests = vec![first];
            while requests.len() < GROUP_PUSHES
                && bytes < GROUP_BYTES
                && let Some(next) = self.queue.next_if(|_| true)
            {
                bytes += next.stored_bytes();
                requests.push(next);
            }
            // A `Conflict` or a repeat may be due to an earlier push of this group, which a failed
            // `commit` has not stored. So every request gets the failure, and none its own answer.
            let answers = (self.commit(&mut requests, bytes).await)
                .unwrap_or_else(|failure| vec![Err(failure); requests.len()]);
            for (request, answer) in requests.into_iter().zip(answers) {
                request.answer.send(answer).ok();
            }
        }
        self.queue.rest.close();
        while let Some(left) = self.queue.next().await {
            left.answer.send(Err(closed())).ok();
        }
    }

    /// Gives an answer for each of `requests`, to which it may add.
    async fn commit(
        &mut self,
        requests: &mut Vec<Request>,
        bytes: u64,
    ) -> Result<Vec<Result<Pushed>>> {
        self.recount_if_needed(requests).await?;
        let names = BTreeSet::from_iter(requests.iter().map(|request| request.store.clone()));
        let producers = Vec::from_iter(requests.iter().filter_map(|request| {
            Some((
                request.store.clone(),
                request.push.producer.as_ref()?.id.clone(),
            ))
        }));

        let guard = Guard::buffer(&names).sending(bytes);
        let load = Loaded::statement(&names);
        let (transaction, stores, marks) = if producers.is_empty() {
            let (transaction, [stores]) = self.database.begin(guard, [load]).await?;
            (transaction, stores, BTreeMap::new())
        } else {
            let reads = [load, producers::load(&producers)];
            let (transaction, [stores, marks]) = self.database.begin(guard, reads).await?;
            (transaction, stores, marks.all(producers::mark)?)
        };
        let loaded = Loaded::from_rows(&stores)?;
        loaded.check_claim()?;

        let mut group = Group::new(loaded, marks, self.buffered);
        let mut answers = Vec::with_capacity(requests.len());
        for request in requests.iter() {
            answers.push(group.push(&request.store, &request.push, request.limits));
        }
        // The last group was answered just before `begin`, so the next pushes of its clients arrive
        // during it. Those that `can_join` go into this commit, and do not wait for another.
        tokio::task::yield_now().await;
        let mut room = LATE_BYTES;
        while requests.len() < GROUP_PUSHES
            && let Some(late) = (self.queue).next_if(|late| late.can_join(&names, &group, room))
        {
            room -= late.stored_bytes();
            answers.push(group.push(&late.store, &late.push, late.limits));
            requests.push(late);
        }
        let writes = group.take_writes().await?;
        if !writes.is_empty() {
            transaction.commit(writes).await?;
        }
        self.buffered = group.buffered;
        for store in group.changed() {
            self.followers.note_commit(&store.state);
        }
        Ok(answers)
    }

    /// `buffered` only grows between sums, since batches are emptied elsewhere. So it is summed again
    /// before it can refuse a push as `Full`.
    async fn recount_if_needed(&mut self, requests: &[Request]) -> Result<()> {
        let added: u64 = requests
            .iter()
            .map(|request| request.push.plain_bytes())
            .sum();
        let fits = |request: &Request| request.limits.check_room(self.buffered, added).is_ok();
        let is_recent = (self.counted_at).is_some_and(|at| at.elapsed() < RECOUNT_INTERVAL);
        if !is_recent || !requests.iter().all(fits) {
            self.buffered = batches::backlog(&self.database).await?.bytes;
            self.counted_at = Some(Instant::now());
        }
        Ok(())
    }
}
