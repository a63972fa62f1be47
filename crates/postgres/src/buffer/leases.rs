//! The `leases` table. Each call is one statement, on the database's clock.

use std::time::Duration;

use bucketlog_buffer::{Lease, Lock};
use bucketlog_types::Result;

use crate::db::{Columns, Database, Statement};

/// Longer than any job, and short enough not to overflow.
const LONGEST: Duration = Duration::from_secs(1 << 32);

/// The token is random, since a crash could make a sequence give the same one again.
const TAKE: &str = "
    INSERT INTO leases AS held (lock, token, expires_at)
    VALUES ($1, (random() * 2 ^ 52)::bigint, now_ms() + $2)
    ON CONFLICT (lock) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
    WHERE held.expires_at <= now_ms()
    RETURNING token";

const GIVE_BACK: &str = "DELETE FROM leases WHERE lock = $1 AND token = $2";

const FORGET_EXPIRED: &str = "
    DELETE FROM leases WHERE lock IN
        (SELECT lock FROM leases WHERE expires_at <= now_ms() FOR UPDATE SKIP LOCKED)";

pub(super) async fn take(
    database: &Database,
    lock: Lock,
    duration: Duration,
) -> Result<Option<Lease>> {
    let statement = Statement::new(TAKE)
        .with(lock.to_string())
        .with(duration.min(LONGEST));
    let rows = database.query(statement).await?;
    rows.first(|row| Ok(Lease::new(lock, row.number("token")?)))
}

pub(super) async fn give_back(database: &Database, lease: Lease) -> Result<()> {
    let statement = Statement::new(GIVE_BACK)
        .with(lease.lock.to_string())
        .with(lease.token);
    database.query(statement).await.map(drop)
}

pub(super) async fn forget_expired(database: &Database) -> Result<()> {
    let statement = Statement::new(FORGET_EXPIRED);
    database.query(statement).await.map(drop)
}
