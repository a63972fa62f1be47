//! Bounds the connections, and so the memory of their buffers.
//!
//! A connection is *anonymous* until a request on it shows whose it is. From then on it has one of the
//! places that callers share.

use std::{
    collections::BTreeMap,
    future::pending,
    sync::{Arc, OnceLock},
    time::Duration,
};

use axum::http::request::Parts;
use parking_lot::Mutex;
use tokio::{task::coop::unconstrained, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::{
    app::App,
    refusal::Refusal,
    sharing::{Budget, Share},
};

const MAX_ANONYMOUS: usize = 1024;

/// Before this time is over, an anonymous connection is not closed to make room. A burst of honest
/// clients then waits in the system's backlog.
const TIME_TO_IDENTIFY: Duration = Duration::from_millis(500);

/// The places that callers have beyond those for reads.
const PLACES_BESIDE_READS: usize = 4096;

pub(super) struct Admissions {
    /// Oldest first.
    anonymous: Mutex<BTreeMap<u64, Anonymous>>,
    places: Budget,
}

struct Anonymous {
    /// Whether the connection has had its [`TIME_TO_IDENTIFY`].
    is_overdue: bool,
    revoked: CancellationToken,
}

/// One connection's.
pub(super) struct Admission {
    all: Arc<Admissions>,
    number: u64,
    place: OnceLock<Share>,
    /// Cancelled when the connection must make room for another.
    revoked: CancellationToken,
}

impl Admissions {
    pub fn new(max_reads: usize) -> Arc<Self> {
        Arc::new(Self {
            anonymous: Mutex::default(),
            places: Budget::new(max_reads.saturating_add(PLACES_BESIDE_READS)),
        })
    }

    /// Returns once a new connection may be admitted.
    pub async fn wait_for_room(&self) {
        const LOOK_EVERY: Duration = Duration::from_millis(5);
        while !self.has_room() {
            sleep(LOOK_EVERY).await;
        }
    }

    fn has_room(&self) -> bool {
        let anonymous = self.anonymous.lock();
        let oldest = anonymous.values().next();
        anonymous.len() < MAX_ANONYMOUS || oldest.is_some_and(|oldest| oldest.is_overdue)
    }

    /// Each connection must have a higher `number` than the one before.
    pub fn admit(self: &Arc<Self>, number: u64) -> Arc<Admission> {
        let (mut anonymous, revoked) = (self.anonymous.lock(), CancellationToken::new());
        if anonymous.len() >= MAX_ANONYMOUS
            && let Some((_, oldest)) = anonymous.pop_first()
        {
            oldest.revoked.cancel();
        }
        let entry = Anonymous {
            is_overdue: false,
            revoked: revoked.clone(),
        };
        anonymous.insert(number, entry);
        Arc::new(Admission {
            all: Arc::clone(self),
            number,
            place: OnceLock::new(),
            revoked,
        })
    }
}

impl Admission {
    /// Runs `connection` until it ends, or must make room for another.
    ///
    /// The time to identify is kept here, in the connection's own task, and is looked at only after
    /// `connection` has run. So a request that a busy server has yet to read never counts as silence.
    pub async fn run(self: Arc<Self>, connection: impl Future<Output = ()>) {
        let keep_time = async {
            // Unconstrained, or a client that sends without a pause would keep the timer from its turn.
            unconstrained(sleep(TIME_TO_IDENTIFY)).await;
            if let Some(entry) = self.all.anonymous.lock().get_mut(&self.number) {
                entry.is_overdue = true;
            }
            pending().await
        };
        tokio::select! {
            biased;
            _ = self.revoked.run_until_cancelled(connection) => {}
            () = keep_time => {}
        }
    }

    /// Gives the connection a place at its first request with a valid token. The gate refuses any other.
    pub fn note_request(&self, app: &App, request: &Parts) -> Result<(), Refusal> {
        if self.place.get().is_none()
            && let Ok(caller) = app.gate.identify(request)
        {
            let mut place = self.all.places.share(caller.id(), &self.revoked);
            if !place.grow_to(1) {
                return Err(Refusal::busy(
                    "the server has as many connections as it may; try again shortly, on fewer",
                ));
            }
            self.place.set(place).ok();
            self.all.anonymous.lock().remove(&self.number);
        }
        Ok(())
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.all.anonymous.lock().remove(&self.number);
    }
}
