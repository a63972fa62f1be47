//! What a store's handles, streams and background tasks share. Each operation adds its methods in a
//! file of its own.

use std::{collections::BTreeMap, sync::Arc};

use bucketlog_buffer::{Buffer, StoreState};
use bucketlog_reporting::Reporting;
use bucketlog_s3::Bucket;
use bucketlog_types::{Clock, Error, ErrorKind, Generation, Offset, Result, StoreName};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{
    Options,
    background::{Jobs, Tasks},
    bucket_side::{Metered, Ownership},
    persist::UploadMemory,
    read::Reads,
};

/// How many states or objects are asked for at a time.
pub(crate) const PAGE: usize = 1000;

pub(crate) struct Engine {
    pub buffer: Arc<dyn Buffer>,
    pub reporting: Arc<dyn Reporting>,
    pub bucket: Arc<Metered>,
    pub clock: Arc<dyn Clock>,
    pub options: Options,
    pub ownership: Ownership,
    pub reads: Reads,
    pub tasks: Tasks,
    pub jobs: Jobs,
    pub upload_memory: UploadMemory,
    /// For each store, where this process's last upload ended. A batch from there on needs no check.
    pub cleared_for_upload: Mutex<BTreeMap<StoreName, (Generation, Offset)>>,
    /// Wakes those who wait for a batch to leave the buffer.
    pub emptied: Notify,
}

impl Engine {
    pub fn bucket(&self) -> &dyn Bucket {
        &*self.bucket
    }

    /// The state of a store that exists, or once did.
    pub async fn known_state(&self, store: &StoreName) -> Result<StoreState> {
        self.buffer
            .get_state(store)
            .await?
            .ok_or_else(|| StoreState::not_found(store))
    }

    /// The state of a store that exists.
    pub async fn live_state(&self, store: &StoreName) -> Result<StoreState> {
        self.buffer
            .get_state(store)
            .await?
            .filter(|state| !state.deleted)
            .ok_or_else(|| StoreState::not_found(store))
    }

    /// The state of a store, unless it has been deleted since it was in `generation`.
    pub async fn state_in(&self, store: &StoreName, generation: Generation) -> Result<StoreState> {
        let state = self
            .buffer
            .get_state(store)
            .await?
            .filter(|state| state.is_live(generation));
        state.ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                format!("store {store} was deleted meanwhile"),
            )
        })
    }

    /// The states of all stores, deleted ones included, by name.
    pub async fn all_states(&self) -> Result<Vec<StoreState>> {
        let mut states: Vec<StoreState> = Vec::new();
        loop {
            let page = self
                .buffer
                .list_states(states.last().map(|state| &state.name), PAGE)
                .await?;
            let was_last = page.len() < PAGE;
            states.extend(page);
            if was_last {
                return Ok(states);
            }
        }
    }
}
