//! One merge, step by step. Anyone can go on from any step, after a crash at any point.

use bucketlog_buffer::StoreState;
use bucketlog_reporting::PersistedObject;
use bucketlog_types::{ObjectKey, OffsetRange, Result, blocking::compute};

use super::Merger;
use crate::{
    fence::{Found, ReadBack},
    meta::StoreMeta,
    object::{self, Unpacked},
    states::States,
};

impl Merger {
    /// Replaces `inputs`, which hold `contents`, with one object. Gives `None` if another merge, a
    /// trim or a delete came between.
    pub(super) async fn replace(
        &self,
        state: &StoreState,
        inputs: &[PersistedObject],
        contents: Unpacked,
    ) -> Result<Option<PersistedObject>> {
        let [first, .., last] = inputs else {
            return Ok(None);
        };
        let mut key = first.key.clone();
        key.range = OffsetRange::new(first.key.range.start, last.key.range.end);
        let (owned_key, codec) = (key.clone(), self.rules.codec(&key.store));
        let built = compute(contents.plain_bytes(), move || {
            contents.pack(&owned_key, codec)
        })
        .await?;

        let mut stored = Found::Nothing;
        if let Some(permit) = self.fence.announce_merge(state, &key).await? {
            permit.put(built.bytes).await?;
            stored = self.fence.read_back(&key).await?;
        }
        let wide = match stored {
            Found::Merged(wide) if wide.digest() == built.trailer.digest => wide,
            Found::Nothing => return self.remove_if_overtaken(&key).await.map(|()| None),
            _ => {
                let how = "it is no merge of the objects that it covers; move it away";
                return Err(object::damaged(&key, how));
            }
        };
        let has_won = self.adopt(state, &wide, inputs).await?;
        Ok(has_won.then(|| wide.object().clone()))
    }

    /// Switches the catalog to a wide object that is in the bucket, and removes those that it covers.
    /// Tells whether the catalog then had it.
    pub(super) async fn adopt(
        &self,
        state: &StoreState,
        wide: &ReadBack,
        inputs: &[PersistedObject],
    ) -> Result<bool> {
        (self.reporting.after_merge(state.generation, wide.object())).await?;
        let latest = self.buffer.known_state(&state.name).await?;
        let published = self.fence.publish(&latest).await?;
        published.remove_earlier_points().await?;
        let has_won = published.remove_covered(wide, inputs).await?;
        self.remove_if_overtaken(&wide.object().key).await?;
        Ok(has_won)
    }

    /// The cleaner or a wider merge may have gone by before the put landed, and the cleaner may have
    /// known only the objects that it covers.
    pub(super) async fn remove_if_overtaken(&self, wide: &ObjectKey) -> Result<()> {
        let latest = self.buffer.known_state(&wide.store).await?;
        if !StoreMeta::is_garbage_in(&latest, wide) {
            return self.fence.remove_if_covered(&latest, wide).await;
        }
        let published = self.fence.publish(&latest).await?;
        published.remove_deleted().await?;
        published
            .remove_garbage_intents(|other| other == wide)
            .await
    }
}
