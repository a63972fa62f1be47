//! A transaction in two round trips: lock and read, then write and commit.

use std::collections::BTreeSet;

use bucketlog_types::{Error, ErrorKind, Result, StoreName};
use deadpool::managed::Object;
use futures_util::future::{join, join_all};
use tokio::{runtime::Handle, task::unconstrained};

use super::{
    Connection, Rows, Statement, connection::Connector, failure::Failure, session::STALL_LIMIT,
};

/// A statement counts as silence until it has all arrived, so a large one gets time for this rate.
const SLOWEST_BYTES_A_SECOND: u64 = 2 << 20;

/// Stores share this many locks, since the server has room for only some thousands. Like the lock
/// classes below, it is the same in every release.
const STRIPES: u32 = 1024;
const SCHEMA_CLASS: i32 = i32::from_be_bytes(*b"blgS");
const BUFFER_CLASS: i32 = i32::from_be_bytes(*b"blgB");
const REPORTING_CLASS: i32 = i32::from_be_bytes(*b"blgR");

const LOCK: &str = "SELECT pg_advisory_xact_lock($1, key) FROM unnest($2::integer[]) AS key";

/// The locks of a transaction. They are advisory, so a store that has no row yet has one too. Each
/// transaction takes its locks at once and in order, so none deadlocks.
pub(crate) struct Guard {
    lock: Statement,
    bytes: u64,
}

impl Guard {
    /// For the tables themselves, and the writer's row.
    pub fn schema() -> Self {
        Self::new(SCHEMA_CLASS, vec![0])
    }

    pub fn buffer<'a>(stores: impl IntoIterator<Item = &'a StoreName>) -> Self {
        Self::new(BUFFER_CLASS, stripes(stores))
    }

    pub fn reporting<'a>(stores: impl IntoIterator<Item = &'a StoreName>) -> Self {
        Self::new(REPORTING_CLASS, stripes(stores))
    }

    /// Says that the transaction is going to send about this many bytes.
    pub fn sending(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    fn new(class: i32, keys: Vec<i32>) -> Self {
        let lock = Statement::new(LOCK).with(class).with(keys);
        Self { lock, bytes: 0 }
    }

    fn begin(&self, connection: &Connection) -> String {
        let begin = &connection.begin;
        match self.bytes / SLOWEST_BYTES_A_SECOND {
            0 => begin.clone(),
            seconds => format!(
                "{begin}; SET LOCAL idle_in_transaction_session_timeout = '{}s'",
                STALL_LIMIT.as_secs() + seconds
            ),
        }
    }
}

fn stripes<'a>(stores: impl IntoIterator<Item = &'a StoreName>) -> Vec<i32> {
    let stripe = |store: &StoreName| (crc32fast::hash(store.as_str().as_bytes()) % STRIPES) as i32;
    Vec::from_iter(BTreeSet::from_iter(stores.into_iter().map(stripe)))
}

/// Dropping it rolls it back.
pub(crate) struct Transaction {
    /// There until the transaction has ended.
    connection: Option<Object<Connector>>,
}

impl Transaction {
    pub(super) async fn begin<const N: usize>(
        connection: Object<Connector>,
        guard: &Guard,
        reads: &[Statement; N],
    ) -> Result<(Self, [Rows; N]), Failure> {
        // The reads are statements of their own, so they see what the locks' last holder committed.
        let statements = Vec::from_iter([&guard.lock].into_iter().chain(reads));
        for statement in &statements {
            connection.prepare(statement).await?;
        }
        let mut transaction = Self { connection: None };
        let connection = transaction.connection.insert(connection);
        let (begun, answers) = unconstrained(join(
            connection.script(&guard.begin(connection)),
            pipeline(connection, &statements),
        ))
        .await;
        let mut answers = begun.and(answers)?.into_iter().skip(1);
        let rows = std::array::from_fn(|_| answers.next().unwrap_or_default());
        Ok((transaction, rows))
    }

    pub async fn query(&mut self, statement: Statement) -> Result<Rows> {
        let connection = self.connection()?;
        let rows = connection.query(&statement).await;
        rows.map_err(|failure| failure.into_error(&connection.address))
    }

    pub async fn script(&mut self, sql: &str) -> Result<()> {
        let connection = self.connection()?;
        let done = connection.script(sql).await;
        done.map_err(|failure| failure.into_error(&connection.address))
    }

    /// Runs `writes` and commits. Any error but `OutcomeUnknown` means that nothing was stored.
    pub async fn commit(mut self, writes: Vec<Statement>) -> Result<()> {
        let connection = self.connection()?;
        let address = &connection.address;
        for statement in &writes {
            let prepared = connection.prepare(statement).await;
            prepared.map_err(|failure| failure.into_error(address))?;
        }
        let writes = Vec::from_iter(&writes);
        // After a write that fails, the `COMMIT` rolls back.
        let (written, committed) = unconstrained(join(
            pipeline(connection, &writes),
            connection.script("COMMIT"),
        ))
        .await;
        match (written, committed) {
            (Ok(_), Ok(())) => {
                self.connection = None;
                Ok(())
            }
            (Err(failure), _) if failure.is_refusal() => Err(failure.into_error(address)),
            (Err(failure), _) | (_, Err(failure)) => Err(failure.into_unknown_outcome(address)),
        }
    }

    fn connection(&self) -> Result<&Connection> {
        let open = self.connection.as_deref().filter(|open| !open.is_closed());
        open.ok_or_else(|| {
            Error::new(
                ErrorKind::Unavailable,
                "PostgreSQL ended a transaction, which stored nothing; try again",
            )
        })
    }
}

/// Sends a few prepared statements in order at its first poll, and then waits for their answers.
/// Callers poll it `unconstrained`, so that the runtime cannot put off a send.
async fn pipeline(
    connection: &Connection,
    statements: &[&Statement],
) -> Result<Vec<Rows>, Failure> {
    let mut answers = Vec::new();
    for statement in statements {
        answers.push(connection.query(statement));
    }
    join_all(answers).await.into_iter().collect()
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take() else {
            return;
        };
        let Ok(runtime) = Handle::try_current() else {
            return connection.cut();
        };
        runtime.spawn(async move {
            if connection.script("ROLLBACK").await.is_err() {
                connection.cut();
            }
        });
    }
}
