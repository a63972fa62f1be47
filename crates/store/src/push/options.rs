//! The conditions on a push.

use bucketlog_types::{Generation, Offset};

/// Conditions on a push. One that does not hold is a [`Conflict`](crate::ErrorKind::Conflict), and stores nothing.
#[derive(Debug, Clone, Default)]
pub struct PushOptions {
    pub(super) expect_offset: Option<Offset>,
    pub(super) expect_generation: Option<Generation>,
    pub(super) producer: Option<(String, u64)>,
}

impl PushOptions {
    /// Stores the records only if the store's count is `offset`.
    #[must_use]
    pub fn expect_offset(mut self, offset: impl Into<Offset>) -> Self {
        self.expect_offset = Some(offset.into());
        self
    }

    /// Stores the records only if the store exists, in this generation.
    #[must_use]
    pub fn generation(mut self, generation: impl Into<Generation>) -> Self {
        self.expect_generation = Some(generation.into());
        self
    }

    /// Makes the push safe to repeat. `seq` counts this producer's pushes to the store, from 0.
    ///
    /// A repeat of the producer's latest push gets its first answer and stores nothing, after a
    /// restart too. A producer that is idle for [a day](bucketlog_buffer::PRODUCER_EXPIRY) is forgotten.
    #[must_use]
    pub fn producer(mut self, id: impl Into<String>, seq: u64) -> Self {
        self.producer = Some((id.into(), seq));
        self
    }
}
