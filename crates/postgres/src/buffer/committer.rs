//! The task that stores a node's pushes. Those that arrive during one transaction share the next.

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
use crate::db::{Database, Guard};

/// A group takes no more pushes once it has this many, or this many bytes.
pub(super) const GROUP_PUSHES: usize = 4096;
const GROUP_BYTES: u64 = 8 << 20;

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
}

pub(super) struct Committer {
    database: Arc<Database>,
    followers: Arc<Followers>,
    /// The buffer's size when it was last summed, and what this node has pushed since.
    buffered: u64,
    counted_at: Option<Instant>,
}

impl Committer {
    pub fn new(database: Arc<Database>, followers: Arc<Followers>) -> Self {
        Self {
            database,
            followers,
            buffered: 0,
            counted_at: None,
        }
    }

    pub async fn run(mut self, mut queue: mpsc::Receiver<Request>, closing: CancellationToken) {
        while let Some(Some(first)) = closing.run_until_cancelled(queue.recv()).await {
            let mut bytes = first.stored_bytes();
            let mut requests = vec![first];
            while requests.len() < GROUP_PUSHES
                && bytes < GROUP_BYTES
                && let Ok(next) = queue.try_recv()
            {
                bytes += next.stored_bytes();
                requests.push(next);
            }
            // Even a refusal may rest on an earlier push of the group, so a failure is everyone's.
            let answers = (self.commit(&requests, bytes).await)
                .unwrap_or_else(|failure| vec![Err(failure); requests.len()]);
            for (request, answer) in requests.into_iter().zip(answers) {
                request.answer.send(answer).ok();
            }
        }
    }

    async fn commit(&mut self, requests: &[Request], bytes: u64) -> Result<Vec<Result<Pushed>>> {
        self.recount_if_needed(requests).await?;
        let names = BTreeSet::from_iter(requests.iter().map(|request| &request.store));
        let producers = Vec::from_iter(requests.iter().filter_map(|request| {
            Some((
                request.store.clone(),
                request.push.producer.as_ref()?.id.clone(),
            ))
        }));

        let guard = Guard::buffer(names.iter().copied()).sending(bytes);
        let load = Loaded::statement(names);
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
        for request in requests {
            answers.push(group.push(&request.store, &request.push, request.limits));
        }
        let writes = group.take_writes().await?;
        if !writes.is_empty() {
            transaction.commit(writes).await?;
        }
        self.buffered = group.buffered;
        for store in group.changed() {
            self.followers.announce(&store.state);
        }
        Ok(answers)
    }

    /// No push is refused on an old sum.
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
