//! Keeps the tables that the rules name. `pace` says when each is due.

mod pace;

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    fmt,
    panic::RefUnwindSafe,
    sync::Arc,
    time::Duration,
};

use bucketlog::{
    Clock, ErrorKind, ListOptions, Offset, Result, SequentialStore, StoreInfo, StoreName,
    SystemClock, TableLag, TableProgress, async_trait, bucket::Bucket, buffer::StoreState,
};
use pace::{Pace, Progress};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{
    Table, folder::Tail, lineage::Lineage, name::Place, table::FILE_BYTES, update::Updater,
};

/// The rest between two rounds that found nothing due, unless the interval is shorter.
const REST: Duration = Duration::from_secs(5);
const SHORTEST_REST: Duration = Duration::from_millis(100);

/// Looking at very many stores takes long. The rest is then this many times as long, up to a limit.
const REST_PER_WORK: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(60);

/// A table that has failed sits out this many rests, so that it holds up the others less.
const RESTS_AFTER_FAILURE: u32 = 6;

const STORES_IN_A_PAGE: usize = 1000;

/// The tables of all stores whose [rule](bucketlog::Rule::table) names one.
///
/// Hand it to the store, so that retention can wait for the tables, and have it [`keep`](Self::keep)
/// them. Any number of nodes may.
///
/// ```
/// use std::sync::Arc;
///
/// use bucketlog::{Embedded, Options, Rule};
/// use bucketlog_table::Tables;
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (dir, serve) = (tempfile::tempdir()?, async {});
/// let tables = Arc::new(Tables::default());
/// let rule = Rule::new("orders-*".parse()?).table("lake/tables");
/// let options = Options::default().rule(rule).tables(tables.clone());
/// let stores = Embedded::new(dir.path()).open(options).await?;
/// tokio::select! {
///     () = serve => {}
///     never = tables.keep(&stores) => match never {},
/// }
/// # Ok(stores.close().await?)
/// # }
/// ```
pub struct Tables {
    pace: Pace,
    clock: Arc<dyn Clock>,
    buckets: Mutex<HashMap<String, Arc<dyn Bucket>>>,
    kept: Mutex<BTreeMap<StoreName, Kept>>,
}

/// What is remembered of a table between rounds. It only saves requests.
#[derive(Clone, Default)]
struct Kept {
    address: String,
    progress: Option<Progress>,
    lag: u64,
    /// Set while it is failing.
    retry_at: Option<Instant>,
}

impl Default for Tables {
    fn default() -> Self {
        Self {
            pace: Pace {
                interval: Duration::from_secs(60 * 60),
                file_bytes: FILE_BYTES,
            },
            clock: Arc::new(SystemClock),
            buckets: Mutex::default(),
            kept: Mutex::default(),
        }
    }
}

impl Tables {
    /// Lets this long pass after a table's last file, unless a large one is ready sooner. The
    /// default is an hour.
    #[must_use]
    pub fn interval(mut self, interval: Duration) -> Self {
        self.pace.interval = interval;
        self
    }

    /// Like [`Table::file_bytes`]. It is also what counts as a large file.
    #[must_use]
    pub fn file_bytes(mut self, bytes: u64) -> Self {
        self.pace.file_bytes = bytes;
        self
    }

    /// Takes the time from `clock`.
    #[must_use]
    pub fn clock(mut self, clock: Arc<dyn Clock>) -> Self {
        self.clock = clock;
        self
    }

    /// Uses `bucket` where a rule names its [address](Bucket::address), such as one with other credentials.
    #[must_use]
    pub fn bucket(mut self, bucket: Arc<dyn Bucket>) -> Self {
        self.buckets.get_mut().insert(bucket.address(), bucket);
        self
    }

    /// Writes each file when it is due, one at a time, until the future is dropped. That is safe at
    /// any moment. Failures are logged and tried again, and show in the store's
    /// [status](bucketlog::Status::tables).
    pub async fn keep(&self, stores: &SequentialStore) -> Infallible {
        loop {
            let began = Instant::now();
            match self.round(stores).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(cause) => tracing::warn!("cannot find the stores that have tables: {cause}"),
            }
            sleep((began.elapsed() * REST_PER_WORK).clamp(self.rest(), LONGEST_REST)).await;
        }
    }

    fn rest(&self) -> Duration {
        self.pace.interval.clamp(SHORTEST_REST, REST)
    }

    /// Gives each table at most one file, so that a long backlog starves no other. It tells whether
    /// any had work.
    async fn round(&self, stores: &SequentialStore) -> Result<bool> {
        let found = with_tables(stores).await?;
        self.note_stores(&found);
        let mut had_work = false;
        for (info, _) in found.values() {
            let Some(mut kept) = self.kept.lock().get(&info.name).cloned() else {
                continue;
            };
            if kept.retry_at.is_some_and(|time| Instant::now() < time) {
                continue;
            }
            kept.retry_at = None;
            match self.visit(stores, info, &mut kept).await {
                Ok(worked) => had_work |= worked,
                Err(deleted) if deleted.kind() == ErrorKind::NotFound => {}
                Err(cause) => {
                    tracing::warn!("cannot update the table of store {}: {cause}", info.name);
                    kept.retry_at = Some(Instant::now() + self.rest() * RESTS_AFTER_FAILURE);
                }
            }
            kept.note_lag(info);
            self.kept.lock().insert(info.name.clone(), kept);
        }
        Ok(had_work)
    }

    /// Forgets the tables that no rule names any more, and notes each other's lag.
    fn note_stores(&self, found: &Found) {
        let mut kept = self.kept.lock();
        kept.retain(|store, kept| {
            found
                .get(store)
                .is_some_and(|(_, now)| *now == kept.address)
        });
        for (store, (info, address)) in found {
            let kept = kept.entry(store.clone()).or_default();
            kept.address.clone_from(address);
            kept.note_lag(info);
        }
    }

    async fn visit(
        &self,
        stores: &SequentialStore,
        info: &StoreInfo,
        kept: &mut Kept,
    ) -> Result<bool> {
        let is_due =
            |progress: &mut Progress| progress.check_due(info, self.pace, self.clock.now());
        // Another node may have written since, so this look at the cache must set no goal.
        if kept
            .progress
            .is_some_and(|mut progress| !is_due(&mut progress))
        {
            return Ok(false);
        }
        let table = self.table(&kept.address, &info.name).await?;
        let mut updater = Updater::start(&table, stores).await?;
        if !is_due((kept.progress).insert(Progress::of(&updater.tail, kept.progress))) {
            return Ok(false);
        }
        let before = updater.tail.end();
        while updater.tail.end() == before && updater.step().await? {}
        kept.progress = Some(Progress::of(&updater.tail, kept.progress));
        let (store, done) = (info.name.as_str(), updater.done);
        if done.files > 0 {
            tracing::info!(store, records = done.records, "added a file to a table");
        }
        if done.missed > 0 {
            tracing::warn!(store, records = done.missed, "a trim has passed a table");
        }
        Ok(updater.tail.end() != before)
    }

    async fn table(&self, address: &str, store: &StoreName) -> Result<Table> {
        let known = self.buckets.lock().get(address).cloned();
        let bucket = match known {
            Some(bucket) => bucket,
            None => bucketlog::bucket::open(address).await?,
        };
        (self.buckets.lock()).insert(address.to_owned(), Arc::clone(&bucket));
        let table = Table::new(bucket, store.clone()).clock(Arc::clone(&self.clock));
        Ok(table.file_bytes(self.pace.file_bytes))
    }
}

impl Kept {
    fn note_lag(&mut self, info: &StoreInfo) {
        let end = self.progress.map_or(Place::START, |progress| progress.end);
        self.lag = Lineage::from(info).lag(end);
    }
}

/// Stores, each with its table's address.
type Found = BTreeMap<StoreName, (StoreInfo, String)>;

async fn with_tables(stores: &SequentialStore) -> Result<Found> {
    let mut found = Found::new();
    if !(stores.settings().rules.iter()).any(|rule| rule.sets().table.is_some()) {
        return Ok(found);
    }
    let mut options = ListOptions::default().fields(false).limit(STORES_IN_A_PAGE);
    loop {
        let page = stores.list_with(options.clone()).await?;
        let last = (page.get(STORES_IN_A_PAGE - 1)).map(|info| info.name.to_string());
        for info in page {
            if let Some(address) = info.rules.table.clone() {
                found.insert(info.name.clone(), (info, address));
            }
        }
        match last {
            Some(last) => options = options.after(last),
            None => return Ok(found),
        }
    }
}

#[async_trait]
impl TableProgress for Tables {
    /// It asks the table itself, since someone may have removed files to have them written again.
    async fn end(&self, address: &str, state: &StoreState) -> Result<Offset> {
        let (folder, lineage) = (self.table(address, &state.name).await?.folder, state.into());
        let tail = folder.tail(&Tail::default()).await?;
        folder.check(&tail, &lineage)?;
        Ok(lineage.needed_from(tail.end()))
    }

    fn lags(&self) -> Vec<TableLag> {
        let lag = |(store, kept): (&StoreName, &Kept)| {
            TableLag::new(store.clone(), kept.lag, kept.retry_at.is_some())
        };
        self.kept.lock().iter().map(lag).collect()
    }
}

// Its locks guard only caches, which are valid after every statement.
impl RefUnwindSafe for Tables {}

impl fmt::Debug for Tables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tables")
            .field("pace", &self.pace)
            .finish_non_exhaustive()
    }
}
