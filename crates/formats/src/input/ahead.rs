//! Reads on a thread, so that records gather while the caller pushes the ones before.

use std::{fmt, io::Read, panic, sync::Arc, thread};

use bucketlog_types::{Error, Records, RecordsBuilder, Result};
use parking_lot::{Condvar, Mutex};

use super::{Reader, Tally};

/// Yields all the records that have arrived since the last item, and waits only if there are none.
///
/// Reading pauses when a piece's worth is waiting, so an item is at most two pieces. As with a
/// [`Reader`], an error comes after every good record before it.
pub struct ReadAhead {
    shared: Arc<Shared>,
    thread: Option<thread::JoinHandle<Result<()>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    waiting: RecordsBuilder,
    tally: Tally,
    /// Either side has gone.
    closed: bool,
}

impl<R: Read + Send + 'static> Reader<R> {
    /// Moves the reading to a thread. After the result is dropped, the thread ends with its next
    /// piece.
    ///
    /// # Errors
    ///
    /// `Unavailable` if the thread cannot be started.
    pub fn read_ahead(self) -> Result<ReadAhead> {
        let shared = Arc::<Shared>::default();
        let feeder = Feeder(Arc::clone(&shared));
        let thread = thread::Builder::new()
            .name("read-ahead".into())
            .spawn(move || feeder.feed(self))
            .map_err(|cause| Error::io("cannot start a thread to read the input", &cause))?;
        Ok(ReadAhead {
            shared,
            thread: Some(thread),
        })
    }
}

impl ReadAhead {
    /// What has been read so far. Until the last item, that may be more than was yielded.
    pub fn tally(&self) -> Tally {
        self.shared.state.lock().tally.clone()
    }
}

impl Iterator for ReadAhead {
    type Item = Result<Records>;

    fn next(&mut self) -> Option<Self::Item> {
        let Shared { state, changed } = &*self.shared;
        let mut state = state.lock();
        changed.wait_while(&mut state, |state| {
            state.waiting.count() == 0 && !state.closed
        });
        // The next item is likely to be as large, and would be moved each time that it outgrew its room.
        let room = RecordsBuilder::with_capacity(state.waiting.size() * 5 / 4);
        let records = std::mem::replace(&mut state.waiting, room).finish();
        drop(state);
        changed.notify_all();
        if !records.is_empty() {
            return Some(Ok(records));
        }
        let outcome = self.thread.take()?.join();
        outcome
            .unwrap_or_else(|panic| panic::resume_unwind(panic))
            .err()
            .map(Err)
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.shared.close();
    }
}

impl Shared {
    fn close(&self) {
        self.state.lock().closed = true;
        self.changed.notify_all();
    }
}

/// The thread's side. It closes when dropped, so that even a source's panic leaves nobody waiting.
struct Feeder(Arc<Shared>);

impl Feeder {
    fn feed(self, mut reader: Reader<impl Read>) -> Result<()> {
        let Shared { state, changed } = &*self.0;
        let piece_bytes = reader.options.piece_bytes;
        loop {
            let piece = reader.next();
            let mut state = state.lock();
            state.tally.clone_from(reader.tally());
            let Some(piece) = piece.transpose()? else {
                return Ok(());
            };
            changed.wait_while(&mut state, |state| {
                state.waiting.size() >= piece_bytes && !state.closed
            });
            if state.closed {
                return Ok(());
            }
            state.waiting.append(piece);
            changed.notify_all();
        }
    }
}

impl Drop for Feeder {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl fmt::Debug for ReadAhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReadAhead").finish_non_exhaustive()
    }
}
