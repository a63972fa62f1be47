//! A push, and the rules by which every buffer takes or refuses it.

use bucketlog_types::{
    Block, Detail, Error, ErrorKind, FieldSet, Generation, Offset, Pushed, Records, Result,
    StoreName, Timestamp,
};

use crate::{ProducerMark, ProducerStamp, StoreState};

/// Records for one store, and the conditions on storing them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Push {
    /// The records. No block is empty.
    pub blocks: Vec<Block>,
    /// Their field names.
    pub fields: FieldSet,
    /// Store them only if this is the store's count.
    pub expect_offset: Option<Offset>,
    /// Store them only in this generation.
    pub expect_generation: Option<Generation>,
    /// Store them only once.
    pub producer: Option<ProducerStamp>,
}

/// The records as one plain block, with no conditions.
impl From<Records> for Push {
    fn from(records: Records) -> Self {
        let count = records.count();
        let (lines, fields) = records.into_parts();
        let blocks = if count == 0 {
            Vec::new()
        } else {
            vec![Block::plain(count, lines)]
        };
        Self {
            blocks,
            fields,
            ..Self::default()
        }
    }
}

/// What to do with a push that is not refused.
pub(crate) enum Admission {
    /// Store it at the end of the store as it stands.
    Append,
    /// Begin this generation, and store it there.
    Begin(StoreState),
    /// Store nothing: it is a repeat, and this is its answer.
    Repeat(Pushed),
}

impl Push {
    /// The number of records.
    pub fn count(&self) -> u64 {
        self.blocks.iter().map(|block| block.count).sum()
    }

    /// Their size as JSON Lines.
    pub fn plain_bytes(&self) -> u64 {
        self.blocks.iter().map(|block| block.plain_bytes).sum()
    }

    /// Holds the push's conditions against the store's `state` and its producer's `latest` push.
    ///
    /// # Errors
    ///
    /// `Conflict` if one does not hold, and `Closed` if the store is.
    pub(crate) fn admit(
        &self,
        store: &StoreName,
        state: Option<&StoreState>,
        latest: Option<&ProducerMark>,
        now: Timestamp,
    ) -> Result<Admission> {
        let (generation, count, admission) = match state {
            Some(live) if !live.deleted => (live.generation, live.count, Admission::Append),
            _ => {
                let begun = state.map_or_else(
                    || StoreState::new(store.clone(), now),
                    |ended| ended.successor(now),
                );
                (begun.generation, begun.count, Admission::Begin(begun))
            }
        };
        if let Some(expected) = self.expect_generation {
            match state {
                Some(live) if !live.deleted => live.check_generation(expected)?,
                _ => {
                    let message = format!(
                        "store {store} does not exist, so it is not in generation {expected}"
                    );
                    return Err(Error::new(ErrorKind::Conflict, message));
                }
            }
        }
        // A repeat comes before the offset, which its first time has moved, and before a close.
        let repeats = (self.producer.as_ref()).map_or(Ok(None), |stamp| {
            // The mark is asked first even if it seems expired, since the clock may have stepped.
            match stamp.repeats(latest) {
                Err(_) if latest.is_some_and(|mark| mark.is_expired(now)) => stamp.repeats(None),
                answer => answer,
            }
        });
        if let Ok(Some(offset)) = repeats {
            let mut first_answer = Pushed::new(generation, offset, self.count());
            first_answer.repeated = true;
            return Ok(Admission::Repeat(first_answer));
        }
        if let Some(closed) = state.filter(|state| state.closed) {
            return Err(closed.refuses_pushes());
        }
        repeats?;
        match self.expect_offset {
            Some(expected) if expected != count => Err(Error::new(
                ErrorKind::Conflict,
                format!("store {store} has {count} records, not the expected {expected}; this push stored nothing"),
            )
            .with_detail(Detail::Count(count.get()))),
            _ => Ok(admission),
        }
    }
}
