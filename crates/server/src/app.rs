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

pub(crate) struct App {
    pub store: SequentialStore,
    pub options: Options,
    pub host: Host,
    pub access: Access,
    pub metrics: Metrics,
    /// The bytes of request bodies that are in memory.
    pub body_bytes: Budget,
    /// The replies that are streaming records.
    pub reads: Budget,
    /// Tells this run of the server from any other on the same port. It is no secret.
    pub instance: String,
    pub stopping: CancellationToken,
    /// These are apart, so that no push waits behind a workbook.
    pub body_workers: Workers,
    pub export_workers: Workers,
}

/// Who holds the connections.
#[derive(Clone, Copy)]
pub(crate) enum Host {
    /// A [`Server`](crate::Server), which closes those that stall.
    OwnServer,
    /// An application that has mounted the router.
    Application,
}

impl App {
    pub fn new(store: SequentialStore, options: Options, host: Host) -> Result<Self> {
        Ok(Self {
            store,
            access: Access::new(&options, random_hex()?),
            metrics: Metrics::default(),
            body_bytes: Budget::new(options.max_in_flight),
            reads: Budget::new(options.max_reads),
            instance: random_hex()?,
            stopping: CancellationToken::new(),
            body_workers: Workers::new(),
            export_workers: Workers::new(),
            options,
            host,
        })
    }
}

/// A few turns on the blocking threads, so that the store always finds threads for itself.
pub(crate) struct Workers(Arc<Semaphore>);

impl Workers {
    fn new() -> Self {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        Self(Arc::new(Semaphore::new(cores * 2)))
    }

    /// `work` must never wait for a client.
    pub async fn run<T: Send + 'static>(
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

pub(crate) fn random_hex() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|cause| {
        let message = format!("the system gives no random bytes: {cause}");
        Error::new(ErrorKind::Unavailable, message)
    })?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
