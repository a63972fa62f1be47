//! The inspector describes and verifies stores. It changes none of them.

mod cursors;
mod histogram;
mod info;
mod merges;
mod verify;

use std::sync::Arc;

use bucketlog_buffer::{Buffer, StoreState};
use bucketlog_reporting::{PersistedObject, Reporting};
use bucketlog_types::{ErrorKind, FieldSet, Offset, OffsetRange, Result, StoreInfo, StoreName};
pub(crate) use cursors::check_cursors;
use futures_util::{StreamExt, stream};
pub(crate) use histogram::OverTime;
pub(crate) use info::{addresses, describe};
pub(crate) use merges::{check_through_merges, mention_spares};

use crate::{
    ListOptions, Parts, ReadMemory,
    catalog::{self, Catalog},
    damage::KnownDamage,
    fence::Fence,
    index::Finder,
    meta::StoreMeta,
    read_only::ReadOnlyBucket,
    rulebook::Rulebook,
    second_look::SecondLook,
    states::{PAGE, States},
    timeline::{self, Period},
};

const STORES_AT_ONCE: usize = 8;

pub(crate) struct Inspector {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    bucket: ReadOnlyBucket,
    rules: Arc<Rulebook>,
    fence: Arc<Fence>,
    damage: Arc<KnownDamage>,
    finder: Arc<Finder>,
    memory: ReadMemory,
}

impl Inspector {
    pub fn new(
        parts: &Parts,
        rules: &Arc<Rulebook>,
        fence: &Arc<Fence>,
        damage: &Arc<KnownDamage>,
        finder: &Arc<Finder>,
        memory: &ReadMemory,
    ) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            bucket: parts.read_only_bucket(),
            rules: Arc::clone(rules),
            fence: Arc::clone(fence),
            damage: Arc::clone(damage),
            finder: Arc::clone(finder),
            memory: memory.clone(),
        }
    }

    pub async fn info(&self, store: &StoreName) -> Result<StoreInfo> {
        let state = self.buffer.live_state(store).await?;
        let mut info = self.describe(state.clone(), true).await?;
        if info.objects == 0 && state.first_offset < state.emptied {
            // A list shows such a store with what is known, so that it hides no other.
            self.reporting.summary_of(&state).await?;
        }
        let meta = StoreMeta::without_fields(&state);
        self.finder.describe(&self.bucket, &meta, &mut info).await;
        Ok(info)
    }

    pub async fn list(&self, options: ListOptions) -> Result<Vec<StoreInfo>> {
        let (mut after, mut listed) = (options.first_after()?, Vec::new());
        if !options.may_match() {
            return Ok(listed);
        }
        // The buffer lists the names after the prefix, so a store of that very name is asked for apart.
        let mut states = Vec::new();
        if let Ok(first) = options.prefix.parse::<StoreName>()
            && after.as_ref() < Some(&first)
        {
            states.extend(
                self.buffer
                    .get_state(&first)
                    .await?
                    .filter(|state| !state.deleted),
            );
            after = Some(first);
        }
        // A store that is deleted meanwhile leaves a place, and a short page would seem the last.
        while listed.len() < options.limit {
            if states.is_empty() {
                let limit = PAGE.min(options.limit - listed.len());
                states = self.buffer.live_states(after, limit).await?;
                states.retain(|state| state.name.starts_with(&options.prefix));
            }
            let Some(last) = states.last() else { break };
            after = Some(last.name.clone());
            let mut described = stream::iter(std::mem::take(&mut states))
                .map(|state| self.describe(state, options.fields))
                .buffered(STORES_AT_ONCE);
            while let Some(info) = described.next().await {
                match info {
                    Err(deleted) if deleted.kind() == ErrorKind::NotFound => {}
                    info => listed.push(info?),
                }
            }
        }
        Ok(listed)
    }

    /// Fails with `NotFound` if the store is deleted meanwhile, since the figures might then be
    /// those of two generations.
    async fn describe(&self, state: StoreState, with_fields: bool) -> Result<StoreInfo> {
        // Records move from the buffer to reporting, so asking in that order misses none.
        let mut buffered = FieldSet::new();
        if with_fields && state.emptied < state.count {
            buffered = self.buffer.get_fields(&state.name).await?;
        }
        let summary = self.reporting.get_store(&state.name).await?;
        let mut summary = catalog::in_generation(summary, &state);
        if state.emptied < state.count || summary.persisted < state.emptied {
            self.buffer.state_in(&state.name, state.generation).await?;
        }
        summary.persisted = summary.persisted.max(state.emptied);
        if !with_fields {
            summary.fields = FieldSet::new();
        }
        let mut info = describe(state, summary, &buffered);
        info.rules = self.rules.of(&info.name);
        Ok(info)
    }

    pub async fn object_addresses(&self, store: &StoreName, period: Period) -> Result<Vec<String>> {
        let mut second_look = SecondLook::default();
        loop {
            let state = self.buffer.live_state(store).await?;
            let objects = if period.is_all_time() {
                Ok(self.all_objects(&state).await?)
            } else {
                self.objects_of(&state, period).await
            };
            // After a delete, the catalog would have given only some of the objects, or none.
            let latest = self.buffer.state_in(store, state.generation).await?;
            match objects {
                // A trim or a merge may have removed an object that was asked for its times.
                Err(_) if latest.first_offset != state.first_offset => {}
                Err(cause) if second_look.is_needed_after(&cause) => {}
                objects => return Ok(addresses(&self.bucket, &objects?)),
            }
        }
    }

    async fn objects_of(&self, state: &StoreState, period: Period) -> Result<Vec<PersistedObject>> {
        let candidates = self
            .reporting
            .objects_of(state, OffsetRange::ALL, period)
            .await?;
        timeline::objects_of(&self.bucket, state, candidates, period).await
    }

    /// The catalog of the objects that hold the store's readable records.
    async fn all_objects(&self, state: &StoreState) -> Result<Vec<PersistedObject>> {
        self.reporting.summary_of(state).await?;
        let kept = OffsetRange::new(state.first_offset, Offset::MAX);
        self.reporting.objects_in(state, kept).await
    }
}
