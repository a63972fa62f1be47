//! bucketlog's [`Buffer`](bucketlog_buffer::Buffer) and [`Reporting`](bucketlog_reporting::Reporting)
//! in PostgreSQL. Any number of nodes, which keep no state of their own, then serve the same stores.
//!
//! A change locks its stores, reads them, applies the same rules as the local forms, and writes the
//! result: two round trips, which all the concurrent pushes of a node share.
//!
// The example needs a server, so like the other such tests it is run by `cargo xtask postgres`.
// Unless it stands alone, rustdoc drops the body of an ignored example, which then always passes.
#![cfg_attr(doctest, doc = " ```ignore,standalone_crate")]
#![cfg_attr(not(doctest), doc = " ```")]
//! use std::sync::Arc;
//!
//! use bucketlog::{Options, Parts, Records, SequentialStore, SystemClock};
//! use bucketlog_postgres::Postgres;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (url, objects) = (std::env::var("BUCKETLOG_TEST_POSTGRES")?, tempfile::tempdir()?);
//! # let address = objects.path().display().to_string();
//! // Each node is given the same `postgres://` URL and the same `s3://` address.
//! let postgres = Postgres::connect(&url).await?;
//! let bucket = bucketlog::bucket::open(&address).await?;
//! let parts = Parts::new(postgres.buffer(), postgres.reporting(), bucket, Arc::new(SystemClock));
//!
//! let store = SequentialStore::new(parts, Options::default()).await?;
//! store.push("events", Records::parse(r#"{"id":1}"#)?).await?;
//! assert_eq!(store.info("events").await?.count, 1);
//! store.shutdown(std::time::Duration::from_secs(30)).await?;
//! # Ok(())
//! # }
//! ```

mod buffer;
mod connect;
mod db;
mod reporting;
mod schema;

pub use bucketlog_types::{Error, ErrorKind, Result};
pub use {bucketlog_buffer, bucketlog_reporting};

pub use connect::{ConnectOptions, Postgres};
