//! The suites that the local forms pass.

use bucketlog_postgres::Postgres;

use crate::support::TestDatabase;

async fn emptied(database: &TestDatabase) -> Postgres {
    database.empty().await;
    database.connect().await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_buffer_keeps_the_contract() {
    let database = TestDatabase::new().await;
    bucketlog_buffer::contract::check(async || emptied(&database).await.buffer()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_reporting_keeps_the_contract() {
    let database = TestDatabase::new().await;
    bucketlog_reporting::contract::check(async || emptied(&database).await.reporting()).await;
}
