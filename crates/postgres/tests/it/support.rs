//! A database of its own for each test, and nodes on it.

use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bucketlog::{Options, Parts, ReadOptions, SequentialStore};
use bucketlog_postgres::Postgres;
use bucketlog_s3::Bucket;
use bucketlog_types::{Records, SystemClock, blocking};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::RwLock;
use tokio_postgres::{Client, NoTls};

/// Tests share the server, except one that restarts it.
static SERVER: RwLock<()> = RwLock::const_new(());

/// Databases are used again, since each is hundreds of files that a recovery from a crash syncs.
static SPARE: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// Far longer than anything should take, even on a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn variable(name: &str) -> String {
    let value =
        std::env::var(name).map_err(|_| format!("{name} is not set: use `cargo xtask postgres`"));
    value.unwrap()
}

pub fn host_and_port(url: &str) -> &str {
    url.split(['@', '/']).nth(3).unwrap()
}

/// One of the server's keys and certificates.
pub fn server_file(name: &str) -> String {
    variable("BUCKETLOG_TEST_POSTGRES_DIR") + name
}

pub struct TestDatabase {
    pub name: String,
    pub url: String,
    pub bucket: Arc<dyn Bucket>,
    _objects: TempDir,
    _turn: Box<dyn Send + Sync>,
}

impl TestDatabase {
    pub async fn new() -> Self {
        Self::create(Box::new(SERVER.read().await)).await
    }

    /// With the whole server to itself.
    pub async fn alone() -> Self {
        Self::create(Box::new(SERVER.write().await)).await
    }

    async fn create(turn: Box<dyn Send + Sync>) -> Self {
        static CREATED: AtomicU64 = AtomicU64::new(0);
        let server = variable("BUCKETLOG_TEST_POSTGRES");
        let (administrator, spare) = (client(&server).await, SPARE.lock().pop());
        let (name, prepare) = match spare {
            Some(name) => {
                let reset = format!(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}';
                     ALTER DATABASE {name} RESET ALL"
                );
                (name, reset)
            }
            None => {
                let number = CREATED.fetch_add(1, Ordering::Relaxed);
                let name = format!("test_{}_{number}", std::process::id());
                (name.clone(), format!("CREATE DATABASE {name}"))
            }
        };
        administrator.batch_execute(&prepare).await.unwrap();
        let objects = tempfile::tempdir().unwrap();
        let bucket = bucketlog_s3::open(objects.path().to_str().unwrap()).await;
        let database = Self {
            url: format!("{}/{name}", server.rsplit_once('/').unwrap().0),
            name,
            bucket: bucket.unwrap(),
            _objects: objects,
            _turn: turn,
        };
        database.empty().await;
        database
    }

    pub async fn empty(&self) {
        self.execute("DROP SCHEMA IF EXISTS bucketlog CASCADE")
            .await;
    }

    pub async fn connect(&self) -> Postgres {
        Postgres::connect(&self.url).await.unwrap()
    }

    pub fn parts(&self, postgres: &Postgres) -> Parts {
        let (bucket, clock) = (self.bucket.clone(), Arc::new(SystemClock));
        Parts::new(postgres.buffer(), postgres.reporting(), bucket, clock)
    }

    /// A node with no timer.
    pub async fn node(&self) -> SequentialStore {
        self.node_on(&self.connect().await, Options::default().timer(false))
            .await
    }

    pub async fn node_on(&self, postgres: &Postgres, options: Options) -> SequentialStore {
        let store = SequentialStore::new(self.parts(postgres), options);
        store.await.unwrap()
    }

    pub async fn client(&self) -> Client {
        client(&self.url).await
    }

    pub async fn execute(&self, sql: &str) {
        self.client().await.batch_execute(sql).await.unwrap();
    }

    /// The one `bigint` that `sql` gives.
    pub async fn number(&self, sql: &str) -> i64 {
        let client = self.client().await;
        client.query_one(sql, &[]).await.unwrap().get(0)
    }

    /// Waits until a statement is held up by a lock.
    pub async fn wait_until_blocked(&self) {
        let waiting = "SELECT count(*) FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event_type = 'Lock'";
        self.wait_until_some(waiting).await;
    }

    pub async fn wait_until_some(&self, count: &str) {
        let client = self.client().await;
        let poll = async {
            while client.query_one(count, &[]).await.unwrap().get::<_, i64>(0) == 0 {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(PATIENCE, poll).await.unwrap();
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        SPARE.lock().push(self.name.clone());
    }
}

pub async fn client(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

pub async fn pg_ctl(arguments: &'static [&str]) {
    let mut command = Command::new(variable("BUCKETLOG_TEST_POSTGRES_CTL"));
    let status = blocking::run(move || Ok(command.args(arguments).status().unwrap()));
    assert!(status.await.unwrap().success());
}

pub fn records(lines: &str) -> Records {
    Records::parse(lines).unwrap()
}

pub async fn read(node: &SequentialStore, store: &str) -> String {
    let stream = node.get_stream(store, ReadOptions::default()).await;
    String::from_utf8(stream.unwrap().read_to_end().await.unwrap()).unwrap()
}
