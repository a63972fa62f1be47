//! The way in.

use std::{fmt, sync::Arc, time::Duration};

use bucketlog_buffer::Buffer;
use bucketlog_reporting::Reporting;
use bucketlog_types::Result;

use crate::{buffer::PostgresBuffer, db::Database, reporting::PostgresReporting, schema};

/// How to [connect](Postgres::connect_with).
#[derive(Debug, Clone)]
pub struct ConnectOptions {
    create: bool,
    connections: usize,
    timeout: Duration,
}

impl Default for ConnectOptions {
    fn default() -> Self {
        Self {
            create: true,
            connections: 8,
            timeout: Duration::from_secs(30),
        }
    }
}

impl ConnectOptions {
    /// Whether to create the tables in a database that has none, as by default. If not, such a
    /// database is `NotFound`.
    #[must_use]
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// The most connections in the pool. The default is 8. A node with followers holds one more.
    #[must_use]
    pub fn connections(mut self, connections: usize) -> Self {
        self.connections = connections.max(1);
        self
    }

    /// How long to wait for a connection, or for an answer. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// One node's buffer and reporting, in the schema `bucketlog` of a PostgreSQL database.
pub struct Postgres {
    buffer: Arc<PostgresBuffer>,
    reporting: Arc<PostgresReporting>,
    address: String,
}

impl Postgres {
    /// Connects to `postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=…&sslrootcert=…`, and creates
    /// or migrates the tables. Where the URL is silent, `PGPASSWORD`, `PGSSLMODE`, `PGSSLROOTCERT`,
    /// `PGSSLNEGOTIATION`, `PGCHANNELBINDING`, `PGCONNECT_TIMEOUT` and `PGAPPNAME` are read.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a bad URL. `Setup` for wrong credentials, certificates or rights, or
    /// tables from a later release. `Unavailable` if the database cannot be reached.
    pub async fn connect(url: &str) -> Result<Self> {
        Self::connect_with(url, ConnectOptions::default()).await
    }

    /// Like [`connect`](Self::connect), with options.
    ///
    /// # Errors
    ///
    /// Also `NotFound`, if there are no tables and none may be created.
    pub async fn connect_with(url: &str, options: ConnectOptions) -> Result<Self> {
        let database = Database::new(url, options.connections, options.timeout).await?;
        schema::prepare(&database, options.create).await?;
        Ok(Self {
            address: database.address().to_owned(),
            reporting: Arc::new(PostgresReporting::new(database.share())),
            buffer: Arc::new(PostgresBuffer::start(database)),
        })
    }

    /// The buffer.
    pub fn buffer(&self) -> Arc<dyn Buffer> {
        self.buffer.clone()
    }

    /// The reporting.
    pub fn reporting(&self) -> Arc<dyn Reporting> {
        self.reporting.clone()
    }

    /// The database's URL, without its password and parameters.
    pub fn address(&self) -> &str {
        &self.address
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Postgres").field(&self.address).finish()
    }
}
