//! The servers of a check, and what they stand on.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Result;
use bucketlog::{
    BucketReader, Codec, Options, Parts, SequentialStore, SystemClock,
    bucket::DirectoryBucket,
    buffer::{Buffer, LocalBuffer},
    reporting::{LocalReporting, Reporting},
};
use bucketlog_postgres::Postgres;
use bucketlog_server::Server;
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

const POSTGRES_NODES: usize = 2;

/// Where the buffer and reporting are.
pub enum Backend {
    /// In a temporary directory, under one server.
    Directory,
    /// Under two servers, in a new database on the server of this URL, which ends in a database's name.
    Postgres(String),
}

pub(super) struct Site {
    folder: TempDir,
    database: Option<String>,
}

pub(super) struct Node {
    pub address: SocketAddr,
    pub buffer: Arc<dyn Buffer>,
    stop: CancellationToken,
    server: JoinHandle<bucketlog::Result<()>>,
}

impl Site {
    pub async fn new(backend: Backend) -> Result<Self> {
        let database = match backend {
            Backend::Directory => None,
            Backend::Postgres(url) => Some(new_database(&url).await?),
        };
        let folder = tempfile::tempdir()?;
        Ok(Self { folder, database })
    }

    pub async fn start(&self) -> Result<Vec<Node>> {
        let Some(url) = &self.database else {
            let buffer = LocalBuffer::open(&self.folder, Arc::new(SystemClock)).await?;
            let reporting = LocalReporting::open(self.folder.path().join("reporting")).await?;
            return Ok(vec![
                self.serve(Arc::new(buffer), Arc::new(reporting)).await?,
            ]);
        };
        let mut nodes = Vec::new();
        for _ in 0..POSTGRES_NODES {
            let postgres = Postgres::connect(url).await?;
            nodes.push(self.serve(postgres.buffer(), postgres.reporting()).await?);
        }
        Ok(nodes)
    }

    pub async fn stop(nodes: Vec<Node>) -> Result<()> {
        nodes.iter().for_each(|node| node.stop.cancel());
        for node in nodes {
            node.server.await??;
        }
        Ok(())
    }

    pub fn bucket_reader(&self) -> BucketReader {
        BucketReader::new(self.bucket())
    }

    fn bucket(&self) -> Arc<DirectoryBucket> {
        Arc::new(DirectoryBucket::new(self.folder.path().join("objects")))
    }

    async fn serve(&self, buffer: Arc<dyn Buffer>, reporting: Arc<dyn Reporting>) -> Result<Node> {
        // Batches are small and young, so that records are on the move during every call.
        let options = Options::default()
            .codec([Codec::Snappy, Codec::Zstd][fastrand::usize(..2)])
            .flush_bytes(fastrand::u64(2_000..80_000))
            .flush_age(Duration::from_millis(fastrand::u64(20..400)));
        let parts = Parts::new(
            Arc::clone(&buffer),
            reporting,
            self.bucket(),
            Arc::new(SystemClock),
        );
        let store = SequentialStore::new(parts, options).await?;
        let patient =
            bucketlog_server::Options::default().shutdown_timeout(Duration::from_secs(120));
        let server = Server::bind(([127, 0, 0, 1], 0).into(), patient).await?;
        let stop = CancellationToken::new();
        Ok(Node {
            address: server.address(),
            buffer,
            server: tokio::spawn(server.run(store, stop.clone().cancelled_owned())),
            stop,
        })
    }
}

async fn new_database(url: &str) -> Result<String> {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let name = format!("threaded_{}", fastrand::u64(..));
    client
        .batch_execute(&format!("CREATE DATABASE {name}"))
        .await?;
    let (server, _) = url.rsplit_once('/').unwrap_or((url, ""));
    Ok(format!("{server}/{name}"))
}
