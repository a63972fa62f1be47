//! Where requests compute.

use std::{num::NonZero, sync::Arc, thread};

use bucketlog::Result;
use bucketlog_types::blocking;
use tokio::sync::Semaphore;

/// A few turns on the blocking threads, so that the store always finds threads for itself.
#[derive(Debug, Clone)]
pub struct Workers {
    free: Arc<Semaphore>,
    cores: usize,
}

impl Default for Workers {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let free = Arc::new(Semaphore::new(cores * 2));
        Self { free, cores }
    }
}

impl Workers {
    /// How many steps of one job keep every core busy, while the first of them is being taken.
    pub(crate) fn turns_for_one(&self) -> usize {
        self.cores + 2
    }

    /// `work` must never wait for a client.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.free).acquire_owned().await;
        blocking::run(move || {
            let _turn = turn;
            Ok(work())
        })
        .await
    }
}
