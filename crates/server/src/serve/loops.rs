//! The push loops: threads that read small pushes, append them, sync and answer, with no hop between.
//!
//! A connection begins at home, on the caller's runtime. It moves to a loop once it sends one small
//! push after another, and goes home again before any other request is begun. So a loop that waits for
//! the disk holds up only connections whose last request was a push.

use std::{
    future::poll_fn,
    num::NonZero,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::Poll,
    thread,
};

use bucketlog::{Error, Result};
use bucketlog_types::event_loop;
use tokio::runtime::{Builder, Handle};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::AbortOnDropHandle,
};

/// They share one log, whose lock more loops than this would only queue for.
const MOST_LOOPS: usize = 8;

/// The threads end when this is dropped.
pub(super) struct Loops {
    handles: Vec<Handle>,
    seated: usize,
    _stop: DropGuard,
}

impl Loops {
    /// Starts one for every two cores, which leaves the others to compression and reads. Blocks.
    pub fn start() -> Result<Self> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let stop = CancellationToken::new();
        let mut loops = Self {
            handles: Vec::new(),
            seated: 0,
            _stop: stop.clone().drop_guard(),
        };
        for _ in 0..(cores / 2).clamp(1, MOST_LOOPS) {
            let started = start_loop(stop.clone());
            (loops.handles).push(
                started.map_err(|cause| Error::io("cannot start a thread for pushes", &cause))?,
            );
        }
        Ok(loops)
    }

    /// The place for a new connection, whose home is the current runtime.
    pub fn seat(&mut self) -> Arc<Seat> {
        self.seated += 1;
        Arc::new(Seat {
            home: Handle::current(),
            own_loop: self.handles[self.seated % self.handles.len()].clone(),
            pushes_in_a_row: AtomicUsize::new(0),
            is_on_loop: AtomicBool::new(false),
        })
    }
}

fn start_loop(stop: CancellationToken) -> std::io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_io().build()?;
    let handle = runtime.handle().clone();
    runtime.spawn(event_loop::run());
    let thread = thread::Builder::new().name("push-loop".into());
    thread.spawn(move || runtime.block_on(stop.cancelled()))?;
    Ok(handle)
}

/// Where one connection is, and where its requests want it.
pub(super) struct Seat {
    home: Handle,
    own_loop: Handle,
    pushes_in_a_row: AtomicUsize,
    is_on_loop: AtomicBool,
}

type Connection = Pin<Box<dyn Future<Output = ()> + Send>>;

impl Seat {
    /// Runs `connection` to its end, on whichever thread its requests call for.
    pub async fn run(self: Arc<Self>, mut connection: Connection) {
        while let Some(unfinished) = Arc::clone(&self).stay(connection, false).await {
            let on_loop = self
                .own_loop
                .spawn(Arc::clone(&self).stay(unfinished, true));
            match AbortOnDropHandle::new(on_loop).await {
                Ok(Some(unfinished)) => connection = unfinished,
                _ => return,
            }
        }
    }

    /// Gives the connection back if it has to move before it ends.
    async fn stay(
        self: Arc<Self>,
        mut connection: Connection,
        on_loop: bool,
    ) -> Option<Connection> {
        self.is_on_loop.store(on_loop, Relaxed);
        let has_ended = poll_fn(|context| {
            // Whatever a push starts, such as an upload or a timer, belongs at home.
            let _home = self.home.enter();
            match connection.as_mut().poll(context) {
                Poll::Pending if self.has_arrived() => Poll::Pending,
                polled => Poll::Ready(polled.is_ready()),
            }
        });
        (!has_ended.await).then_some(connection)
    }

    /// Notes the connection's next request, and returns once it is in the place for that.
    pub async fn prepare_for(&self, is_small_push: bool) {
        let before = self.pushes_in_a_row.load(Relaxed);
        let now = if is_small_push {
            before.saturating_add(1)
        } else {
            0
        };
        self.pushes_in_a_row.store(now, Relaxed);
        // It needs no waker: `stay` sees that it has not arrived, and it is polled after the move.
        poll_fn(|_| {
            if self.has_arrived() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        })
        .await;
    }

    /// A connection that sends one push and closes would gain nothing from a move.
    fn has_arrived(&self) -> bool {
        self.is_on_loop() == (self.pushes_in_a_row.load(Relaxed) > 1)
    }

    pub fn is_on_loop(&self) -> bool {
        self.is_on_loop.load(Relaxed)
    }

    /// The runtime whose thread the connection is on.
    pub fn runtime(&self) -> &Handle {
        if self.is_on_loop() {
            &self.own_loop
        } else {
            &self.home
        }
    }
}
