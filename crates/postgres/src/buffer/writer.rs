//! The `writer` table: the database's identity, and its claim on a bucket.

use bucketlog_buffer::{Claim, StoreState, Writer};
use bucketlog_types::Result;
use tokio_postgres::Row;

use super::stores::{self, StoreRow};
use crate::db::{Columns, Database, Guard, Statement};

const GET: &str = "SELECT id, bucket, epoch, lost FROM writer";
const SET: &str = "UPDATE writer SET bucket = $1, epoch = $2, lost = $3";

const STORES_IN_A_STATEMENT: usize = 1000;

pub(super) async fn get(database: &Database) -> Result<Writer> {
    writer(database.query(Statement::new(GET)).await?.one()?)
}

pub(super) async fn set_claim(
    database: &Database,
    claim: &Claim,
    states: &[StoreState],
) -> Result<()> {
    let reads = [Statement::new(GET)];
    let (mut transaction, [rows]) = database.begin(Guard::schema(), reads).await?;
    let mut writer = writer(rows.one()?)?;
    let is_first = writer.claim.is_none();
    writer.set_claim(claim)?;
    if is_first {
        for states in states.chunks(STORES_IN_A_STATEMENT) {
            let added = Vec::from_iter(states.iter().cloned().map(StoreRow::new));
            transaction
                .query(stores::save(&Vec::from_iter(&added))?)
                .await?;
        }
        let closed = Vec::from_iter(states.iter().filter(|state| state.closed));
        if !closed.is_empty() {
            let names = closed.iter().map(|state| &state.name);
            transaction.query(stores::mark_closed(names)).await?;
        }
    }
    let set = |held: Claim| {
        Statement::new(SET)
            .with(held.bucket)
            .with(held.epoch)
            .with(held.lost)
    };
    transaction
        .commit(Vec::from_iter(writer.claim.map(set)))
        .await
}

fn writer(row: &Row) -> Result<Writer> {
    let mut writer = Writer::new(row.parsed("id")?);
    if let Some(bucket) = row.value::<Option<&str>>("bucket")? {
        let mut claim = Claim::new(bucket, row.number("epoch")?);
        claim.lost = row.value("lost")?;
        writer.claim = Some(claim);
    }
    Ok(writer)
}
