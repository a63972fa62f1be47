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
use futures_util::future::join3;
use parking_lot::Mutex;
use tokio::{
    task::{AbortHandle, unconstrained},
    time::timeout,
};
use tokio_postgres::{AsyncMessage, Client, SimpleQueryMessage};

use super::{
    Rows, Statement,
    address::Address,
    failure::Failure,
    hosts::Hosts,
    session::{OPENED_FOR, Session},
    tls,
};

pub(super) struct Connector {
    hosts: Hosts,
    application_name: String,
    /// What the URL says. Otherwise each connection finds out.
    session: Option<Session>,
    pub address: Arc<str>,
    pub timeout: Duration,
}

impl Connector {
    /// Reads certificates, so it blocks.
    pub fn new(url: &str, timeout: Duration) -> Result<Self> {
        let address = Address::parse(url, |variable| std::env::var(variable).ok())?;
        let tls = tls::connector(address.check, address.roots.as_deref())?;
        let application_name = address.config.get_application_name().unwrap_or_default();
        Ok(Self {
            application_name: application_name.to_owned(),
            hosts: Hosts::new(address.hosts, address.config, tls, timeout),
            session: address.session,
            address: address.shown.into(),
            timeout,
        })
    }

    /// `heard` gets the payload of each notification.
    pub async fn connect(
        &self,
        heard: impl Fn(&str) + Send + 'static,
    ) -> Result<Connection, Failure> {
        let (client, mut socket) = timeout(self.timeout, self.hosts.connect())
            .await
            .map_err(|_| Failure::Silent(self.timeout))??;
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    heard(notification.payload());
                }
            }
        });
        let mut connection = Connection {
            client,
            driver: driver.abort_handle(),
            is_cut: AtomicBool::new(false),
            prepared: Mutex::default(),
            address: Arc::clone(&self.address),
            timeout: self.timeout,
            session: Session::Borrowed,
            begin: String::new(),
        };
        connection.session = match self.session {
            Some(declared) => declared,
            None => connection.find_session(&self.application_name).await?,
        };
        connection.begin = connection
            .session
            .begin(self.timeout, &self.application_name);
        let setup = connection.session.setup(self.timeout);
        connection.script(&setup).await?;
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
    session: Session,
    /// The script that begins a transaction.
    pub(super) begin: String,
}

impl Connection {
    pub fn owns_session(&self) -> bool {
        self.session == Session::Own
    }

    /// Runs a statement as a transaction of its own, in one round trip.
    pub async fn query_alone(&self, statement: &Statement) -> Result<Rows, Failure> {
        if self.owns_session() {
            return self.query(statement).await;
        }
        // All three are sent at the first poll, so a caller that goes away leaves no transaction open.
        let (begun, rows, committed) = unconstrained(join3(
            self.script(&self.begin),
            self.query(statement),
            self.script("COMMIT"),
        ))
        .await;
        begun.and(rows).and_then(|rows| committed.map(|()| rows))
    }

    /// Once the statement is [prepared](Self::prepare), this sends it as soon as it is polled, without
    /// waiting for the answers to earlier ones.
    pub(super) async fn query(&self, statement: &Statement) -> Result<Rows, Failure> {
        let rows = match self.prepare(statement).await? {
            Some(prepared) => {
                self.wait(self.client.query(&prepared, &statement.values()))
                    .await
            }
            None => {
                let values = statement.typed_values();
                self.wait(self.client.query_typed(statement.sql, &values))
                    .await
            }
        };
        rows.map(Rows)
    }

    /// Runs statements that have no parameters.
    pub(super) async fn script(&self, sql: &str) -> Result<(), Failure> {
        self.wait(self.client.batch_execute(sql)).await
    }

    /// Prepares a statement that is new to this connection. A borrowed session keeps none.
    pub(super) async fn prepare(
        &self,
        statement: &Statement,
    ) -> Result<Option<tokio_postgres::Statement>, Failure> {
        if !self.owns_session() {
            return Ok(None);
        }
        if let Some(prepared) = self.prepared.lock().get(statement.sql) {
            return Ok(Some(prepared.clone()));
        }
        let prepared = self.wait(self.client.prepare(statement.sql)).await?;
        self.prepared.lock().insert(statement.sql, prepared.clone());
        Ok(Some(prepared))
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

    async fn find_session(&self, application_name: &str) -> Result<Session, Failure> {
        let answer = self.wait(self.client.simple_query(OPENED_FOR)).await?;
        let is_own = answer.iter().any(|message| {
            matches!(message, SimpleQueryMessage::Row(row)
                if row.try_get(0).is_ok_and(|name| name == Some(application_name)))
        });
        Ok(if is_own {
            Session::Own
        } else {
            Session::Borrowed
        })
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
