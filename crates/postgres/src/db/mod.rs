//! Talking to PostgreSQL: the pool, transactions, timeouts and errors. It knows nothing of stores.

mod address;
mod connection;
mod failure;
mod hosts;
mod parameters;
mod session;
mod sql;
mod tls;
mod transaction;

use std::{sync::Arc, time::Duration};

use bucketlog_types::{Error, ErrorKind, Result, blocking};
use deadpool::managed::{Object, Pool, PoolError};
use parking_lot::Mutex;

pub(crate) use self::{
    connection::Connection,
    sql::{Columns, Rows, Statement, encode},
    transaction::{Guard, Transaction},
};
use self::{connection::Connector, failure::Failure};

/// A share in the pool. The connections close once every share is closed or dropped.
pub(crate) struct Database {
    pool: Mutex<Option<Pool<Connector>>>,
    address: Arc<str>,
}

impl Database {
    /// Connects to nothing yet.
    pub async fn new(url: &str, connections: usize, timeout: Duration) -> Result<Self> {
        let url = url.to_owned();
        let connector = blocking::run(move || Connector::new(&url, timeout)).await?;
        let address = Arc::clone(&connector.address);
        let pool = Pool::builder(connector).max_size(connections).build();
        let pool = pool.map_err(|cause| Error::new(ErrorKind::Setup, cause.to_string()))?;
        Ok(Self {
            pool: Mutex::new(Some(pool)),
            address,
        })
    }

    pub fn share(&self) -> Self {
        Self {
            pool: Mutex::new(self.pool.lock().clone()),
            address: Arc::clone(&self.address),
        }
    }

    pub fn close(&self) {
        self.pool.lock().take();
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// Runs one statement by itself. It may run twice, so it must be safe to repeat.
    pub async fn query(&self, statement: Statement) -> Result<Rows> {
        let mut may_retry = true;
        loop {
            match self.connection().await?.query_alone(&statement).await {
                Ok(rows) => return Ok(rows),
                Err(failure) => self.retry_after(failure, &mut may_retry)?,
            }
        }
    }

    /// Begins a transaction, takes the guard's locks and then runs `reads`, in one round trip.
    pub async fn begin<const N: usize>(
        &self,
        guard: Guard,
        reads: [Statement; N],
    ) -> Result<(Transaction, [Rows; N])> {
        let mut may_retry = true;
        loop {
            match Transaction::begin(self.connection().await?, &guard, &reads).await {
                Ok(begun) => return Ok(begun),
                Err(failure) => self.retry_after(failure, &mut may_retry)?,
            }
        }
    }

    /// A connection outside the pool, which hands each payload on `channel` to `heard`. It hears
    /// nothing unless it [owns its session](Connection::owns_session).
    pub async fn listen(
        &self,
        channel: &str,
        heard: impl Fn(&str) + Send + 'static,
    ) -> Result<Connection> {
        let pool = self.pool()?;
        let listening = async {
            let connection = pool.manager().connect(heard).await?;
            if connection.owns_session() {
                connection.script(&format!("LISTEN {channel}")).await?;
            }
            Ok::<_, Failure>(connection)
        };
        (listening.await).map_err(|failure| failure.into_error(&self.address))
    }

    /// A restart of the server shows only when an idle connection is next used. The other idle ones
    /// are then as dead, so the one retry is on a new connection.
    fn retry_after(&self, failure: Failure, may_retry: &mut bool) -> Result<()> {
        if !(failure.is_lost_connection() && std::mem::take(may_retry)) {
            return Err(failure.into_error(&self.address));
        }
        self.pool()?.retain(|_, _| false);
        Ok(())
    }

    async fn connection(&self) -> Result<Object<Connector>> {
        let pool = self.pool()?;
        let timeout = pool.manager().timeout;
        match tokio::time::timeout(timeout, pool.get()).await {
            Ok(Ok(connection)) => Ok(connection),
            Ok(Err(PoolError::Backend(failure))) => Err(failure.into_error(&self.address)),
            Ok(Err(_)) => Err(closed()),
            Err(_) => Err(Failure::Silent(timeout).into_error(&self.address)),
        }
    }

    fn pool(&self) -> Result<Pool<Connector>> {
        self.pool.lock().clone().ok_or_else(closed)
    }
}

pub(crate) fn closed() -> Error {
    Error::new(
        ErrorKind::Unavailable,
        "the connection to PostgreSQL has been closed",
    )
}
