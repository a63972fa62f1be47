//! Which records to read.

use bucketlog_types::{
    Generation, Offset, Timestamp,
    wire::{ReadRequest, absolute_time},
};

/// Which records to read. By default all that the store has, oldest first.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    pub(crate) request: ReadRequest,
}

#[doc(hidden)]
impl From<ReadRequest> for ReadOptions {
    fn from(request: ReadRequest) -> Self {
        Self { request }
    }
}

impl ReadOptions {
    /// Starts at this offset.
    #[must_use]
    pub fn offset(mut self, offset: impl Into<Offset>) -> Self {
        self.request.offset = Some(offset.into().get());
        self
    }

    /// Starts this many records before the end, in place of an offset. A search counts its matches.
    #[must_use]
    pub fn last(mut self, records: u64) -> Self {
        self.request.last = Some(records);
        self
    }

    /// Like [`last`](Self::last), counting back from `offset`. It sets only where the read starts.
    #[must_use]
    pub fn last_before(mut self, records: u64, offset: impl Into<Offset>) -> Self {
        (self.request.last, self.request.last_before) = (Some(records), Some(offset.into().get()));
        self
    }

    /// Starts at this cursor, in place of an offset, and does not move it. A [consumer](crate::Consumer) does.
    #[must_use]
    pub fn cursor(mut self, name: impl Into<String>) -> Self {
        self.request.cursor = Some(name.into());
        self
    }

    /// Gives only the records below this offset.
    #[must_use]
    pub fn before(mut self, offset: impl Into<Offset>) -> Self {
        self.request.before = Some(offset.into().get());
        self
    }

    /// Gives at most this many records.
    #[must_use]
    pub fn limit(mut self, records: u64) -> Self {
        self.request.limit = Some(records);
        self
    }

    /// Gives the records pushed at this time or later.
    #[must_use]
    pub fn since(mut self, time: Timestamp) -> Self {
        self.request.since = Some(absolute_time(time));
        self
    }

    /// Gives the records pushed before this time.
    #[must_use]
    pub fn until(mut self, time: Timestamp) -> Self {
        self.request.until = Some(absolute_time(time));
        self
    }

    /// Adds a condition, `PATH OP VALUE`, such as `user.id=42`. OP is one of `= != < <= > >= ~`. All must hold.
    #[must_use]
    pub fn condition(mut self, condition: impl Into<String>) -> Self {
        self.request.conditions.push(condition.into());
        self
    }

    /// Gives the records in which some string value, at any depth, contains this text.
    #[must_use]
    pub fn grep(mut self, text: impl Into<String>) -> Self {
        self.request.grep = Some(text.into());
        self
    }

    /// Has [`grep`](Self::grep) ignore case.
    #[must_use]
    pub fn ignore_case(mut self, ignore: bool) -> Self {
        self.request.ignore_case = ignore.then_some(true);
        self
    }

    /// Gives the newest record first.
    #[must_use]
    pub fn descending(mut self, descending: bool) -> Self {
        self.request.desc = descending.then_some(true);
        self
    }

    /// Gives each record in an [`Envelope`](crate::Envelope), which has its push time.
    #[must_use]
    pub fn envelope(mut self, envelope: bool) -> Self {
        self.request.envelope = envelope.then_some(true);
        self
    }

    /// Reads only if the store is still in this generation. Give it with a saved offset.
    #[must_use]
    pub fn generation(mut self, generation: impl Into<Generation>) -> Self {
        self.request.generation = Some(generation.into().get());
        self
    }

    /// Goes on into records that are not yet pushed, until the store is closed.
    #[must_use]
    pub fn follow(mut self, follow: bool) -> Self {
        self.request.follow = follow.then_some(true);
        self
    }

    /// Has a follower wait for a store that does not exist yet, unless it names a generation.
    #[must_use]
    pub fn wait(mut self, wait: bool) -> Self {
        self.request.wait = wait.then_some(true);
        self
    }
}
