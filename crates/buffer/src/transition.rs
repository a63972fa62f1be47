//! What a push makes of its store. Every buffer works that out here, and only stores the result.

use bucketlog_types::{Result, StoreName, Timestamp};

use crate::{Limits, ProducerMark, Push, Pushed, StoreState, push::Admission};

/// All that decides a push, as the buffer has it while it holds the store's lock.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct BeforePush<'a> {
    /// The store's state, unless its name is new.
    pub state: Option<&'a StoreState>,
    /// The size of its open batch as JSON Lines.
    pub open_bytes: u64,
    /// The pushes in its open batch.
    pub open_pushes: u64,
    /// How many producers it remembers.
    pub producers: usize,
    /// The latest push of this push's producer, if it remembers one.
    pub latest: Option<&'a ProducerMark>,
    /// The size of the whole buffer as JSON Lines.
    pub buffered: u64,
    /// The [epoch](crate::Claim::epoch) of the buffer's claim, if it has one.
    pub epoch: u64,
}

/// What a buffer is to store for a push, in one atomic write. For a repeat, that is nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transition {
    /// The answer. It also says where the records go, and whether they seal their batch.
    pub pushed: Pushed,
    /// The generation that the push begins, as it is before the records go in.
    pub begun: Option<StoreState>,
    /// What to remember of the push's producer.
    pub mark: Option<ProducerMark>,
}

impl Push {
    /// Applies every rule of a push: its conditions, the room for it and for its
    /// producer, its offsets, and the seal.
    ///
    /// # Errors
    ///
    /// `Conflict` if a condition does not hold, `Closed` if the store is, and `Full` or `TooLarge` past a limit.
    pub fn transition(
        &self,
        store: &StoreName,
        before: BeforePush<'_>,
        limits: Limits,
        now: Timestamp,
    ) -> Result<Transition> {
        let begun = match self.admit(store, before.state, before.latest, now)? {
            Admission::Repeat(pushed) => {
                return Ok(Transition {
                    pushed,
                    begun: None,
                    mark: None,
                });
            }
            Admission::Begin(mut state) => {
                // An earlier writer may have had a store of this name that never reached the bucket.
                // Its offsets must not pass for this one's, so a new name begins in a later generation.
                if before.state.is_none() {
                    state.generation = state.generation.max(before.epoch.into());
                }
                Some(state)
            }
            Admission::Append => None,
        };
        let bytes = self.plain_bytes();
        limits.check_room(before.buffered, bytes)?;
        if let (Some(new_producer), None) = (&self.producer, before.latest) {
            new_producer.check_room(before.producers)?;
        }

        let state =
            (begun.as_ref().or(before.state)).ok_or_else(|| StoreState::not_found(store))?;
        let mut pushed = Pushed::new(state.generation, state.count, self.count());
        pushed.sealed = pushed.count > 0
            && limits.batch_is_full(before.open_bytes + bytes, before.open_pushes + 1);
        let mark = (self.producer.as_ref()).map(|stamp| stamp.mark(pushed.offset, now));
        Ok(Transition {
            pushed,
            begun,
            mark,
        })
    }
}
