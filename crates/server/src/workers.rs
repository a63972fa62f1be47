//! Where requests compute.

use std::{num::NonZero, sync::Arc, thread};

use bucketlog::Result;
use bucketlog_types::blocking;
use tokio::sync::Semaphore;

/// A few turns on the blocking threads, so that the store always finds threads for itself.
#[derive(Debug)]
pub struct Workers(Arc<Semaphore>);

impl Default for Workers {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Self(Arc::new(Semaphore::new(cores * 2)))
    }
}

impl Workers {
    /// `work` must never wait for a client.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.0).acquire_owned().await;
        blocking::run(move || {
            let _turn = turn;
            Ok(work())
        })
        .await
    }
}
