//! What all requests share.

use std::{num::NonZero, sync::Arc, thread};

use bucketlog::{Error, ErrorKind, Result, SequentialStore};
use bucketlog_types::blocking;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::{
    Options,
    monitor::Metrics,
    request::{Access, Budget},
};

/// Computing on fewer bytes than this takes less time than handing them to another thread.
pub(crate) const INLINE_BYTES: usize = 32 << 10;

pub(crate) struct App {
    pub store: SequentialStore,
    pub options: Options,
    pub access: Access,
    pub metrics: Metrics,
    /// The bytes of request bodies that are in memory.
    pub body_bytes: Budget,
    /// The replies that are streaming records.
    pub reads: Budget,
    /// Tells this run of the server from any other on the same port. It is no secret.
    pub instance: String,
    pub stopping: CancellationToken,
    workers: Arc<Semaphore>,
}

impl App {
    pub fn new(store: SequentialStore, options: Options) -> Result<Self> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self {
            store,
            access: Access::new(&options, random_hex()?),
            metrics: Metrics::default(),
            body_bytes: Budget::new(options.max_in_flight),
            reads: Budget::new(options.max_reads),
            instance: random_hex()?,
            stopping: CancellationToken::new(),
            workers: Arc::new(Semaphore::new(cores * 4)),
            options,
        })
    }

    /// Runs `work` on a blocking thread, a few at a time, so that the store always finds threads
    /// for itself. `work` must never wait for a client.
    pub async fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let turn = Arc::clone(&self.workers).acquire_owned().await;
        blocking::run(move || {
            let _turn = turn;
            Ok(work())
        })
        .await
    }
}

fn random_hex() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| {
        let message = format!("the system gives no random bytes: {cause}");
        Error::new(ErrorKind::Unavailable, message)
    })?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
