//! One connection: how it is set up, and how long it is waited for.

use std::{
    collections::HashMap,
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bucketlog_types::Result;
use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use parking_lot::Mutex;
use tokio::{task::AbortHandle, time::timeout};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{Rows, Statement, address::Address, failure::Failure, tls, transaction::STALL_LIMIT};

/// A session's own settings win over the server's, the database's, the user's and the URL's.
///
/// The tables are queues, whose statistics are always out of date, and every statement walks an
/// index. So each is planned once, and never as if its table were still empty.
const SETTINGS: &str = "
    SET search_path = bucketlog;
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false);
    SET tcp_keepalives_idle = 60;
    SET tcp_user_timeout = 60000;
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET max_parallel_workers_per_gather = 0;
    SET jit = off;";

pub(super) struct Connector {
    config: Config,
    tls: MakeRustlsConnect,
    pub address: Arc<str>,
    pub timeout: Duration,
}

impl Connector {
    /// Reads certificates, so it blocks.
    pub fn new(url: &str, timeout: Duration) -> Result<Self> {
        let address = Address::parse(url)?;
        Ok(Self {
            tls: tls::connector(address.check, address.roots.as_deref())?,
            config: address.config,
            address: address.shown.into(),
            timeout,
        })
    }

    /// `heard` gets the payload of each notification.
    pub async fn connect(
        &self,
        heard: impl Fn(&str) + Send + 'static,
    ) -> Result<Connection, Failure> {
        let (client, mut socket) = timeout(self.timeout, self.config.connect(self.tls.clone()))
            .await
            .map_err(|_| Failure::Silent(self.timeout))?
            .map_err(Failure::Connecting)?;
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    heard(notification.payload());
                }
            }
        });
        let connection = Connection {
            client,
            driver: driver.abort_handle(),
            is_cut: AtomicBool::new(false),
            prepared: Mutex::default(),
            address: Arc::clone(&self.address),
            timeout: self.timeout,
        };
        let settings = format!(
            "{SETTINGS} SET statement_timeout = {}; SET idle_in_transaction_session_timeout = {}",
            self.timeout.as_millis().min(i32::MAX as u128),
            STALL_LIMIT.as_millis(),
        );
        connection.script(&settings).await?;
        Ok(connection)
    }
}

impl Manager for Connector {
    type Type = Connection;
    type Error = Failure;

    async fn create(&self) -> Result<Connection, Failure> {
        self.connect(|_| ()).await
    }

    async fn recycle(&self, connection: &mut Connection, _: &Metrics) -> RecycleResult<Failure> {
        if connection.is_closed() {
            return Err(RecycleError::message("closed"));
        }
        Ok(())
    }
}

pub(crate) struct Connection {
    client: Client,
    driver: AbortHandle,
    is_cut: AtomicBool,
    prepared: Mutex<HashMap<&'static str, tokio_postgres::Statement>>,
    pub(super) address: Arc<str>,
    timeout: Duration,
}

impl Connection {
    /// Prepares the statement if it is new to this connection. After that, this sends it as soon as
    /// it is polled, without waiting for the answers to earlier ones.
    pub async fn query(&self, statement: &Statement) -> Result<Rows, Failure> {
        let prepared = self.prepare(statement).await?;
        let values = statement.values();
        Ok(Rows(
            self.wait(self.client.query(&prepared, &values)).await?,
        ))
    }

    /// Runs statements that have no parameters.
    pub(super) async fn script(&self, sql: &str) -> Result<(), Failure> {
        self.wait(self.client.batch_execute(sql)).await
    }

    pub(super) async fn prepare(
        &self,
        statement: &Statement,
    ) -> Result<tokio_postgres::Statement, Failure> {
        if let Some(prepared) = self.prepared.lock().get(statement.sql) {
            return Ok(prepared.clone());
        }
        let prepared = self.wait(self.client.prepare(statement.sql)).await?;
        self.prepared.lock().insert(statement.sql, prepared.clone());
        Ok(prepared)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_cut.load(Ordering::Relaxed) || self.client.is_closed()
    }

    /// Closes the socket, which rolls back any transaction. A cancel request is never sent: one that
    /// met a commit waiting for its standby would make it visible unreplicated.
    pub(super) fn cut(&self) {
        self.is_cut.store(true, Ordering::Relaxed);
        self.driver.abort();
    }

    async fn wait<T>(
        &self,
        answer: impl Future<Output = Result<T, tokio_postgres::Error>>,
    ) -> Result<T, Failure> {
        let Ok(answer) = timeout(self.timeout, answer).await else {
            self.cut();
            return Err(Failure::Silent(self.timeout));
        };
        answer.map_err(Failure::Running).inspect_err(|failure| {
            if failure.is_lost_connection() {
                self.cut();
            }
        })
    }
}
