//! bucketlog's [`Buffer`](bucketlog_buffer::Buffer) and [`Reporting`](bucketlog_reporting::Reporting)
//! in PostgreSQL. Any number of nodes, which keep no state of their own, then serve the same stores.
//!
//! A change locks its stores, reads them, applies the same rules as the local forms, and writes the
//! result: two round trips, which all the concurrent pushes of a node share.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use bucketlog::{Options, Parts, SequentialStore};
//! use bucketlog_postgres::Postgres;
//! use bucketlog_types::{Records, SystemClock};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let postgres = Postgres::connect("postgres://app@db.example/logs?sslmode=verify-full").await?;
//! let bucket = bucketlog_s3::open("s3://records/prod").await?;
//! let parts = Parts::new(postgres.buffer(), postgres.reporting(), bucket, Arc::new(SystemClock));
//!
//! let store = SequentialStore::new(parts, Options::default()).await?;
//! store.push("events", Records::parse(r#"{"id":1}"#)?).await?;
//! store.close().await?;
//! # Ok(())
//! # }
//! ```

mod buffer;
mod connect;
mod db;
mod reporting;
mod schema;

pub use connect::{ConnectOptions, Postgres};
