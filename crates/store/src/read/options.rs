//! Which records to read.

use bucketlog_buffer::StoreState;
use bucketlog_types::{
    Detail, Error, ErrorKind, Generation, Offset, OffsetRange, Result, StoreName,
};

/// Which records to read. By default, all that the store has.
#[derive(Debug, Clone, Default)]
pub struct ReadOptions {
    start: Start,
    limit: Option<u64>,
    follow: bool,
    generation: Option<Generation>,
}

#[derive(Debug, Clone, Copy, Default)]
enum Start {
    #[default]
    First,
    At(Offset),
    Last(u64),
}

impl ReadOptions {
    /// Skips this many records. Past the end there are none, and below the store's first offset it is
    /// [`Trimmed`](ErrorKind::Trimmed).
    #[must_use]
    pub fn offset(mut self, offset: impl Into<Offset>) -> Self {
        self.start = Start::At(offset.into());
        self
    }

    /// Starts this many records before the end, in place of an offset.
    #[must_use]
    pub fn last(mut self, records: u64) -> Self {
        self.start = Start::Last(records);
        self
    }

    /// Reads at most this many records.
    #[must_use]
    pub fn limit(mut self, records: u64) -> Self {
        self.limit = Some(records);
        self
    }

    /// Goes on into records that are not yet pushed, woken by each commit. The stream then ends only
    /// at its limit, or with an error when the store is deleted or closed.
    #[must_use]
    pub fn follow(mut self, follow: bool) -> Self {
        self.follow = follow;
        self
    }

    /// Reads only if the store is still in this generation, so that a saved offset means what it did.
    #[must_use]
    pub fn generation(mut self, generation: impl Into<Generation>) -> Self {
        self.generation = Some(generation.into());
        self
    }

    pub(crate) fn follows(&self) -> bool {
        self.follow
    }

    pub(crate) fn range_in(&self, state: &StoreState) -> Result<OffsetRange> {
        self.generation
            .map_or(Ok(()), |expected| state.check_generation(expected))?;
        let start = match self.start {
            Start::First => state.first_offset,
            Start::At(offset) => offset,
            Start::Last(records) => state
                .first_offset
                .max(Offset::new(state.count.get().saturating_sub(records))),
        };
        check_not_trimmed(&state.name, start, state.first_offset)?;
        let end = if self.follow {
            Offset::MAX
        } else {
            state.count.max(start)
        };
        Ok(OffsetRange::new(
            start,
            end.min(start + self.limit.unwrap_or(u64::MAX)),
        ))
    }
}

pub(crate) fn check_not_trimmed(
    store: &StoreName,
    offset: Offset,
    first_offset: Offset,
) -> Result<()> {
    if offset >= first_offset {
        return Ok(());
    }
    let message = format!(
        "offset {offset} of store {store} is trimmed away; its first offset is {first_offset}"
    );
    Err(Error::new(ErrorKind::Trimmed, message)
        .with_detail(Detail::FirstOffset(first_offset.get())))
}
