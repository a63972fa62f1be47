//! How a state machine is opened.

use crate::{Seq, clock::Clock};

/// Options for [`StateMachine::open_with`](crate::StateMachine::open_with).
#[derive(Clone, Debug)]
pub struct StateOptions {
    pub(super) background_threads: bool,
    pub(super) clock: Clock,
    pub(super) snapshot: Option<Seq>,
}

impl Default for StateOptions {
    fn default() -> Self {
        Self {
            background_threads: true,
            clock: Clock::default(),
            snapshot: None,
        }
    }
}

impl StateOptions {
    /// Says that the initial state is a snapshot that covers the entries up to and including `seq`.
    ///
    /// Opening replays only later ones, and fails if the log has forgotten any that matter.
    #[must_use]
    pub fn replay_after(mut self, seq: Seq) -> Self {
        self.snapshot = Some(seq);
        self
    }

    /// With `false` no thread is started: whoever waits for an update, or polls it, applies it
    /// and those before it. That blocks if polling the log's commits does, as in a simulation.
    #[must_use]
    pub fn background_threads(mut self, allowed: bool) -> Self {
        self.background_threads = allowed;
        self
    }

    /// Takes the timestamps of updates from `now`, in milliseconds since the Unix epoch.
    #[must_use]
    pub fn clock(mut self, now: impl Fn() -> u64 + Send + Sync + 'static) -> Self {
        self.clock = Clock::new(now);
        self
    }
}
