//! Waking a store's followers, on this node and on the others.
//!
//! A node sends `NOTIFY` after its commit and not within it, because the server commits the
//! transactions that notify one at a time. A notification can so be lost, with its node or with a
//! connection. Each node therefore also asks, once a second, where its followed stores stand.
//! Behind a pooler it cannot listen, so it asks more often.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bucketlog_buffer::StoreState;
use bucketlog_types::{Generation, Offset, Result, StoreName};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use super::stores;
use crate::db::{Columns, Database, Rows, Statement};

const CHANNEL: &str = "bucketlog";
const NOTIFY: &str = "SELECT pg_notify('bucketlog', payload) FROM unnest($1::text[]) AS payload";
const POSITIONS: &str = "SELECT name, generation, deleted, count FROM stores WHERE name = ANY($1)";

/// A busy node tells the others no more often than this.
const NOTIFY_INTERVAL: Duration = Duration::from_millis(10);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// For a node that hears no notifications.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A store's generation, whether that has ended, and its count. Later ones compare as greater.
type Position = (Generation, bool, Offset);

fn position(state: &StoreState) -> Position {
    (state.generation, state.deleted, state.count)
}

#[derive(Default)]
pub(super) struct Followers {
    followed: Mutex<BTreeMap<StoreName, watch::Sender<Position>>>,
    has_follower: Notify,
    untold: Mutex<BTreeMap<StoreName, Position>>,
    has_untold: Notify,
}

impl Followers {
    /// Returns once the store is past `count` of `generation`.
    pub async fn wait(
        &self,
        database: &Database,
        store: &StoreName,
        generation: Generation,
        count: Offset,
    ) -> Result<()> {
        let seen = (generation, false, count);
        let mut latest = (self.followed.lock().entry(store.clone()))
            .or_insert_with(|| watch::Sender::new((Generation::FIRST, false, Offset::ZERO)))
            .subscribe();
        self.has_follower.notify_one();
        // Asking after subscribing leaves no gap for a push to slip through.
        let state = stores::get(database, store).await?;
        // A follower that starts beyond the store's end has `seen` more than there is.
        if state.is_some_and(|state| state.generation == generation && position(&state) <= seen) {
            latest.wait_for(|&position| position > seen).await.ok();
        }
        Ok(())
    }

    /// Tells of a change that has been committed.
    pub fn note_commit(&self, state: &StoreState) {
        self.wake(&state.name, position(state));
        let mut untold = self.untold.lock();
        let latest = untold.entry(state.name.clone()).or_insert(position(state));
        *latest = position(state).max(*latest);
        self.has_untold.notify_one();
    }

    /// Runs until it is dropped.
    pub async fn keep_telling(&self, database: &Database) {
        loop {
            self.has_untold.notified().await;
            self.tell(database).await;
            sleep(NOTIFY_INTERVAL).await;
        }
    }

    pub async fn tell(&self, database: &Database) {
        let untold = self.untold.lock().clone();
        if untold.is_empty() {
            return;
        }
        let notify = Statement::new(NOTIFY).column(&untold, |(store, position)| {
            let (generation, deleted, count) = position;
            format!("{store} {generation} {deleted} {count}")
        });
        database.query(notify).await.ok();
        (self.untold.lock()).retain(|store, position| untold.get(store) != Some(position));
    }

    /// Connects when the first follower comes, and runs until it is dropped.
    pub async fn keep_listening(self: &Arc<Self>, database: &Database) {
        self.has_follower.notified().await;
        loop {
            if let Err(cause) = self.listen(database).await {
                tracing::debug!(%cause, "cannot listen for other nodes' pushes, and will try again");
            }
            sleep(CHECK_INTERVAL).await;
        }
    }

    async fn listen(self: &Arc<Self>, database: &Database) -> Result<()> {
        let followers = Arc::clone(self);
        let heard = move |payload: &str| {
            if let Some((store, position)) = parse(payload) {
                followers.wake(&store, position);
            }
        };
        let connection = database.listen(CHANNEL, heard).await?;
        let listens = connection.owns_session();
        loop {
            let followed = self.followed_stores();
            // On the listening connection, and even for no store, so that its loss shows.
            if listens || !followed.is_empty() {
                let check = Statement::new(POSITIONS).column(&followed, |store| store);
                let rows = connection.query_alone(&check).await;
                self.wake_all(&rows.map_err(|failure| failure.into_error(database.address()))?)?;
            }
            sleep(if listens {
                CHECK_INTERVAL
            } else {
                POLL_INTERVAL
            })
            .await;
        }
    }

    fn followed_stores(&self) -> Vec<StoreName> {
        let mut followed = self.followed.lock();
        followed.retain(|_, latest| !latest.is_closed());
        followed.keys().cloned().collect()
    }

    fn wake_all(&self, positions: &Rows) -> Result<()> {
        for row in &positions.0 {
            let position = (
                row.number("generation")?,
                row.value("deleted")?,
                row.number("count")?,
            );
            self.wake(&row.parsed("name")?, position);
        }
        Ok(())
    }

    fn wake(&self, store: &StoreName, position: Position) {
        if let Some(latest) = self.followed.lock().get(store) {
            latest.send_if_modified(|known| std::mem::replace(known, position) != position);
        }
    }
}

fn parse(payload: &str) -> Option<(StoreName, Position)> {
    let [store, generation, deleted, count] = Vec::from_iter(payload.split(' '))[..] else {
        return None;
    };
    let number = |text: &str| text.parse::<u64>().ok();
    let position = (
        number(generation)?.into(),
        deleted.parse().ok()?,
        number(count)?.into(),
    );
    Some((store.parse().ok()?, position))
}
