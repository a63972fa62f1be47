//! The `batches` and `released` tables.
//!
//! A batch leaves the buffer by moving from the one to the other. Its chunks are removed afterwards,
//! outside the store's lock, so that no push waits for that.

use std::time::Duration;

use bucketlog_buffer::{Backlog, Prepared};
use bucketlog_types::{FieldSet, ObjectKey, Offset, Result, StoreName};
use tokio_postgres::Row;

use super::stores::Sealed;
use crate::db::{Columns, Database, Statement, encode};

const INSERT: &str = "
    INSERT INTO batches (store, generation, start_offset, end_offset, plain_bytes, opened_at, fields)
    SELECT * FROM unnest(
        $1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bytea[])";

const OLDEST_OF_ONE: &str = "
    SELECT store, generation, start_offset, end_offset, plain_bytes FROM batches
    WHERE store = $1 ORDER BY start_offset LIMIT $2";

const OLDEST_OF_EACH: &str = "
    SELECT * FROM (
        SELECT store, generation, start_offset, end_offset, plain_bytes,
               row_number() OVER (PARTITION BY store ORDER BY start_offset) AS place
        FROM batches) AS placed
    WHERE place <= $1 ORDER BY store, start_offset";

const FIELDS_OF_BATCH: &str = "
    SELECT fields FROM batches
    WHERE store = $1 AND generation = $2 AND start_offset = $3 AND end_offset = $4";

const FIELDS_OF_STORE: &str = "
    SELECT fields, start_offset FROM batches WHERE store = $1
    UNION ALL SELECT open_fields, count FROM stores WHERE name = $1
    ORDER BY start_offset";

const OLD: &str = "
    SELECT name FROM stores, (SELECT now_ms() AS now) AS clock
    WHERE opened_at IS NOT NULL AND (opened_at <= now - $1 OR opened_at > now) ORDER BY opened_at";

const BACKLOG: &str = "
    SELECT coalesce(sum(plain_bytes), 0)::bigint AS bytes, min(opened_at) AS oldest FROM (
        SELECT plain_bytes, opened_at FROM batches
        UNION ALL SELECT open_bytes, opened_at FROM stores WHERE opened_at IS NOT NULL) AS held";

const RELEASE: &str = "
    WITH gone AS (DELETE FROM batches WHERE store = $1 AND start_offset < $2 RETURNING *)
    INSERT INTO released (store, generation, start_offset, end_offset)
    SELECT store, generation, start_offset, end_offset FROM gone";

/// A join could be planned to walk all chunks.
const REMOVE_ONE_RELEASED: &str = "
    WITH gone AS (
        DELETE FROM released WHERE (store, generation, start_offset) =
            (SELECT store, generation, start_offset FROM released LIMIT 1 FOR UPDATE SKIP LOCKED)
        RETURNING *),
    removed AS (
        DELETE FROM chunks
        WHERE store = (SELECT store FROM gone) AND generation = (SELECT generation FROM gone)
          AND end_offset > (SELECT start_offset FROM gone) AND end_offset <= (SELECT end_offset FROM gone))
    SELECT store FROM gone";

pub(super) fn insert(sealed: &[Sealed]) -> Result<Statement> {
    let fields = sealed.iter().map(|sealed| encode(&sealed.batch.fields));
    Ok(Statement::new(INSERT)
        .column(sealed, |sealed| &sealed.key.store)
        .column(sealed, |sealed| sealed.key.generation)
        .column(sealed, |sealed| sealed.key.range.start)
        .column(sealed, |sealed| sealed.key.range.end)
        .column(sealed, |sealed| sealed.batch.plain_bytes)
        .column(sealed, |sealed| sealed.batch.opened_at)
        .with(fields.collect::<Result<Vec<_>>>()?))
}

/// Its rows are [`prepared`] batches.
pub(super) fn oldest(store: Option<&StoreName>, limit: usize) -> Statement {
    match store {
        Some(store) => Statement::new(OLDEST_OF_ONE).with(store).with(limit),
        None => Statement::new(OLDEST_OF_EACH).with(limit),
    }
}

pub(super) fn prepared(row: &Row) -> Result<Prepared> {
    Ok(Prepared::new(row.key()?, row.number("plain_bytes")?))
}

/// Lets go of the store's batches below `end`.
pub(super) fn release(store: &StoreName, end: Offset) -> Statement {
    Statement::new(RELEASE).with(store).with(end)
}

/// Removes the chunks of one released batch, or gives `false` if there is none.
pub(super) async fn remove_one_released(database: &Database) -> Result<bool> {
    let removed = database.query(Statement::new(REMOVE_ONE_RELEASED)).await?;
    Ok(!removed.0.is_empty())
}

/// Gives `None` unless `key` is a sealed batch.
pub(super) async fn fields_of_batch(
    database: &Database,
    key: &ObjectKey,
) -> Result<Option<FieldSet>> {
    let statement = Statement::new(FIELDS_OF_BATCH).with_key(key);
    let rows = database.query(statement).await?;
    rows.first(|row| row.decoded("fields"))
}

pub(super) async fn fields_of_store(database: &Database, store: &StoreName) -> Result<FieldSet> {
    let statement = Statement::new(FIELDS_OF_STORE).with(store);
    let mut fields = FieldSet::new();
    for row in &database.query(statement).await?.0 {
        fields.merge(&row.decoded("fields")?);
    }
    Ok(fields)
}

pub(super) async fn stores_open_for(database: &Database, age: Duration) -> Result<Vec<StoreName>> {
    let rows = database.query(Statement::new(OLD).with(age)).await?;
    rows.all(|row| row.parsed("name"))
}

pub(super) async fn backlog(database: &Database) -> Result<Backlog> {
    let rows = database.query(Statement::new(BACKLOG)).await?;
    let mut backlog = Backlog::default();
    backlog.bytes = rows.one()?.number("bytes")?;
    backlog.oldest = rows.one()?.optional_time("oldest")?;
    Ok(backlog)
}
