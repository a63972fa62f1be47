//! The `leases` table, on the database's clock, and this node's account of its rows there.
//!
//! A row that its node has lost track of would hold up a store until it ran out. So the node draws
//! each token itself, and remembers it from when the row may exist until it is known to be gone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bucketlog_buffer::{Lease, Lock};
use bucketlog_types::Result;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_util::task::TaskTracker;

use crate::db::{Database, Statement, closed};

/// Longer than any job, and short enough not to overflow.
const LONGEST: Duration = Duration::from_secs(1 << 32);

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// It is repeated if its answer is lost, and may then find its own token.
const TAKE: &str = "
    INSERT INTO leases AS held (lock, token, expires_at) VALUES ($1, $2, now_ms() + $3)
    ON CONFLICT (lock) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
    WHERE held.expires_at <= now_ms() OR held.token = excluded.token
    RETURNING token";

const GIVE_BACK: &str = "DELETE FROM leases WHERE lock = ANY($1) AND token = ANY($2)";

const FORGET_EXPIRED: &str = "
    DELETE FROM leases WHERE lock IN
        (SELECT lock FROM leases WHERE expires_at <= now_ms() FOR UPDATE SKIP LOCKED)";

pub(super) struct Leases {
    database: Arc<Database>,
    /// The rows that this node has, or may have, by their tokens.
    own: Mutex<BTreeMap<u64, OwnRow>>,
    has_abandoned: Notify,
    /// The requests for leases that are under way.
    taking: TaskTracker,
}

struct OwnRow {
    lock: String,
    /// By this time it has run out.
    ends_by: Instant,
    /// No caller is going to give it back.
    is_abandoned: bool,
}

impl Leases {
    pub fn new(database: Arc<Database>) -> Self {
        Self {
            database,
            own: Mutex::default(),
            has_abandoned: Notify::new(),
            taking: TaskTracker::new(),
        }
    }

    pub async fn take(self: &Arc<Self>, lock: Lock, duration: Duration) -> Result<Option<Lease>> {
        // The request is seen through even if the caller goes away. Otherwise `GIVE_BACK` could
        // overtake `TAKE` on another connection, and find nothing.
        let request = Arc::clone(self).request(lock.to_string(), duration.min(LONGEST));
        let granted = self.taking.spawn(request).await.map_err(|_| closed())??;
        Ok(granted.map(|in_transit| Lease::new(lock, in_transit.arrive())))
    }

    async fn request(
        self: Arc<Self>,
        lock: String,
        duration: Duration,
    ) -> Result<Option<InTransit>> {
        if self.taking.is_closed() {
            return Err(closed());
        }
        // It must fit a `bigint`.
        let token = rand::random::<u64>() >> 1;
        let statement = Statement::new(TAKE)
            .with(lock.clone())
            .with(token)
            .with(duration);
        let answer = self.database.query(statement).await;
        if answer.as_ref().is_ok_and(|rows| rows.0.is_empty()) {
            return Ok(None);
        }
        // A request that failed may have taken the lease all the same.
        let row = OwnRow {
            lock,
            ends_by: Instant::now() + duration,
            is_abandoned: false,
        };
        self.own.lock().insert(token, row);
        let in_transit = InTransit::new(self, token);
        answer.map(|_| Some(in_transit))
    }

    /// If this fails or is dropped, the lease is given back later.
    pub async fn give_back(self: &Arc<Self>, lease: Lease) -> Result<()> {
        let in_transit = InTransit::new(Arc::clone(self), lease.token);
        self.delete(&[(lease.lock.to_string(), lease.token)])
            .await?;
        in_transit.arrive();
        Ok(())
    }

    /// Gives back the abandoned leases. It runs until it is dropped.
    pub async fn keep_giving_back(&self) {
        loop {
            self.has_abandoned.notified().await;
            while let Err(cause) = self.delete(&self.own_rows(|row| row.is_abandoned)).await {
                tracing::debug!(%cause, "cannot give leases back, and will try again");
                sleep(RETRY_INTERVAL).await;
            }
        }
    }

    /// Takes no more leases, and gives back all of this node's.
    pub async fn close(&self) {
        self.taking.close();
        self.taking.wait().await;
        if let Err(cause) = self.delete(&self.own_rows(|_| true)).await {
            tracing::warn!(%cause, "cannot give leases back, so other nodes wait until they run out");
        }
    }

    /// Clears away what nobody gave back, on any node.
    pub async fn forget_expired(&self) -> Result<()> {
        self.forget_own_expired();
        let statement = Statement::new(FORGET_EXPIRED);
        self.database.query(statement).await.map(drop)
    }

    fn forget_own_expired(&self) {
        let now = Instant::now();
        self.own.lock().retain(|_, row| row.ends_by > now);
    }

    /// The lock and token of each wanted row that has not run out.
    fn own_rows(&self, is_wanted: impl Fn(&OwnRow) -> bool) -> Vec<(String, u64)> {
        self.forget_own_expired();
        let own = self.own.lock();
        let wanted = own.iter().filter(|(_, row)| is_wanted(row));
        Vec::from_iter(wanted.map(|(&token, row)| (row.lock.clone(), token)))
    }

    async fn delete(&self, rows: &[(String, u64)]) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let statement = Statement::new(GIVE_BACK)
            .column(rows, |(lock, _)| lock.clone())
            .column(rows, |&(_, token)| token);
        self.database.query(statement).await?;
        let mut own = self.own.lock();
        for (_, token) in rows {
            own.remove(token);
        }
        Ok(())
    }

    fn abandon(&self, token: u64) {
        if let Some(row) = self.own.lock().get_mut(&token) {
            row.is_abandoned = true;
            self.has_abandoned.notify_one();
        }
    }
}

/// A lease on its way between the table and its holder. Dropping it on the way abandons the lease.
struct InTransit {
    /// There until it has arrived.
    leases: Option<Arc<Leases>>,
    token: u64,
}

impl InTransit {
    fn new(leases: Arc<Leases>, token: u64) -> Self {
        let leases = Some(leases);
        Self { leases, token }
    }

    /// Gives the token.
    fn arrive(mut self) -> u64 {
        self.leases = None;
        self.token
    }
}

impl Drop for InTransit {
    fn drop(&mut self) {
        if let Some(leases) = &self.leases {
            leases.abandon(self.token);
        }
    }
}
