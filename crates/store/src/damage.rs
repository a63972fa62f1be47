//! Damage that has been seen stays known until it is mended. The bucket has a report of each, so that a
//! restart does not forget it and other nodes learn of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bucketlog_buffer::{Buffer, StoreState};
use bucketlog_reporting::{PersistedObject, Reporting};
use bucketlog_types::{Error, ErrorKind, Fault, Finding, Generation, ObjectKey, Result, StoreName};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    Parts, ReadMemory,
    fence::Fence,
    finding,
    meta::{
        StoreMeta,
        damage::{self, DamageReport},
    },
    object,
    object_check::{CheckMemory, check_objects},
    read_only::ReadOnlyBucket,
    schedule::{Job, Scheduler},
};

const STORE_REPORTS: Job = Job::OfAll("store the reports of damage");
const CHECK_AGAIN: Job = Job::OfAll("look whether damage is mended");

/// Each check of a damaged object downloads it, so a round checks only so many.
const CHECKS_IN_A_ROUND: usize = 16;
const LIST_EVERY: Duration = Duration::from_secs(10 * 60);

pub(crate) struct KnownDamage {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    bucket: ReadOnlyBucket,
    fence: Arc<Fence>,
    scheduler: Arc<Scheduler>,
    memory: ReadMemory,
    /// By their keys in the bucket.
    entries: Mutex<BTreeMap<String, Entry>>,
    /// When to look for other processes' reports. `None` in a process that nobody monitors.
    next_listing: Mutex<Option<Instant>>,
    /// Held while reports are put, removed or listed.
    turn: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
struct Entry {
    report: DamageReport,
    is_stored: bool,
    is_mended: bool,
    checked_at: Instant,
}

impl KnownDamage {
    pub fn new(
        parts: &Parts,
        fence: &Arc<Fence>,
        scheduler: &Arc<Scheduler>,
        memory: &ReadMemory,
    ) -> Self {
        Self {
            buffer: Arc::clone(&parts.buffer),
            reporting: Arc::clone(&parts.reporting),
            bucket: parts.read_only_bucket(),
            fence: Arc::clone(fence),
            scheduler: Arc::clone(scheduler),
            memory: memory.clone(),
            entries: Mutex::default(),
            next_listing: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let entries = self.entries.lock();
        let unmended = entries.values().filter(|entry| !entry.is_mended);
        unmended.map(|entry| entry.report.finding.clone()).collect()
    }

    /// Notes a failure of a store in `generation`, if it tells of damage.
    pub async fn note_error(
        self: &Arc<Self>,
        store: &StoreName,
        generation: Generation,
        cause: &Error,
    ) {
        if cause.kind() == ErrorKind::Damaged {
            let finding = match object::named_in(cause) {
                Some(key) => finding::of_object(&key, cause),
                None => Finding::new(Fault::Damaged, ObjectKey::store_prefix(store), cause),
            };
            self.note(store, generation, &[finding]).await;
        }
    }

    pub async fn note(
        self: &Arc<Self>,
        store: &StoreName,
        generation: Generation,
        findings: &[Finding],
    ) {
        let mut has_news = false;
        // An unlisted object is no part of a store, so no record is at stake.
        for finding in findings
            .iter()
            .filter(|finding| finding.fault != Fault::Unlisted)
        {
            let report = DamageReport {
                store: store.clone(),
                generation,
                finding: finding.clone(),
            };
            let key = report.key();
            let is_known = self
                .entries
                .lock()
                .get(&key)
                .is_some_and(|entry| !entry.is_mended);
            if !is_known && !matches!(self.subject(&report).await, Ok(Subject::Gone)) {
                self.entries.lock().insert(key, Entry::new(report, false));
                has_news = true;
            }
        }
        if has_news {
            self.start_storing();
        }
    }

    /// A verification has read the whole store, so any damage that is not among its `findings` is mended.
    pub async fn note_verified(self: &Arc<Self>, state: &StoreState, findings: &[Finding]) {
        let mut has_mended = false;
        for entry in self.entries.lock().values_mut() {
            let is_found = |finding: &Finding| finding.key == entry.report.finding.key;
            if entry.report.store == state.name && !findings.iter().any(is_found) {
                entry.is_mended = true;
                has_mended = true;
            }
        }
        self.note(&state.name, state.generation, findings).await;
        if has_mended {
            self.start_storing();
        }
    }

    /// Reads the reports that are in the bucket, and from then on looks for new ones now and then.
    pub async fn load(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        *self.next_listing.lock() = Some(Instant::now());
        let listed = self.bucket.list_all(damage::PREFIX).await?;
        let is_listed = |key: &String| {
            listed
                .binary_search_by_key(&key, |object| &object.key)
                .is_ok()
        };
        (self.entries.lock()).retain(|key, entry| !entry.is_stored || is_listed(key));
        for object in &listed {
            if !self.entries.lock().contains_key(&object.key)
                && let Some(report) = DamageReport::get(&self.bucket, &object.key).await?
            {
                (self.entries.lock()).insert(object.key.clone(), Entry::new(report, true));
            }
        }
        *self.next_listing.lock() = Some(Instant::now() + LIST_EVERY);
        Ok(())
    }

    /// Checks some of the known damage again, in the background.
    pub fn start_due(self: &Arc<Self>) {
        let must_list = self
            .next_listing
            .lock()
            .is_some_and(|at| at <= Instant::now());
        if must_list || !self.entries.lock().is_empty() {
            self.start(CHECK_AGAIN, move |damage| async move {
                if must_list {
                    damage.load().await?;
                }
                damage.check_again().await?;
                damage.store_reports().await
            });
        }
    }

    fn start_storing(self: &Arc<Self>) {
        self.start(STORE_REPORTS, |damage| async move {
            damage.store_reports().await
        });
    }

    /// A failure is not reported: the damage stays known, and the next round tries again.
    fn start<W: Future<Output = Result<()>> + Send>(
        self: &Arc<Self>,
        job: Job,
        work: impl FnOnce(Arc<Self>) -> W + Clone + Send + 'static,
    ) {
        let (damage, name) = (Arc::clone(self), job.clone());
        self.scheduler.start(job, async move || {
            if let Err(cause) = work(damage).await {
                tracing::debug!(%cause, "cannot {name} for now");
            }
            Ok(())
        });
    }

    async fn store_reports(&self) -> Result<()> {
        let _turn = self.turn.lock().await;
        let entries = self.entries.lock().clone();
        for (key, entry) in entries {
            if entry.is_mended {
                self.fence.remove_damage_report(&entry.report).await?;
                (self.entries.lock()).retain(|other, entry| *other != key || !entry.is_mended);
            } else if !entry.is_stored {
                self.fence.put_damage_report(&entry.report).await?;
                (self.entries.lock().entry(key)).and_modify(|entry| entry.is_stored = true);
            }
        }
        Ok(())
    }

    async fn check_again(&self) -> Result<()> {
        let mut entries = Vec::from_iter(self.entries.lock().clone());
        entries.sort_by_key(|(_, entry)| entry.checked_at);
        let mut downloads = 0..CHECKS_IN_A_ROUND;
        for (key, entry) in entries {
            let is_mended = match self.subject(&entry.report).await? {
                Subject::Gone => true,
                Subject::Other => continue,
                Subject::Object(_) if downloads.next().is_none() => continue,
                Subject::Object(object) => {
                    check_objects(&self.bucket, &CheckMemory::of(&self.memory), vec![object])
                        .await?
                        .is_empty()
                }
            };
            self.entries.lock().entry(key).and_modify(|entry| {
                entry.is_mended |= is_mended;
                entry.checked_at = Instant::now();
            });
        }
        Ok(())
    }

    async fn subject(&self, report: &DamageReport) -> Result<Subject> {
        let Some(state) = self.buffer.get_state(&report.store).await? else {
            return Ok(Subject::Gone);
        };
        let Ok(key) = report.finding.key.parse::<ObjectKey>() else {
            let is_current = state.generation == report.generation && !state.deleted;
            return Ok(if is_current {
                Subject::Other
            } else {
                Subject::Gone
            });
        };
        if StoreMeta::is_garbage_in(&state, &key) {
            return Ok(Subject::Gone);
        }
        let listed = self
            .reporting
            .get_objects(&state.name, state.generation, key.range, 1);
        Ok(match listed.await?.pop() {
            // A recovery has been told to go on without these records.
            Some(object) if object.is_lost() && key.generation < state.generation => Subject::Gone,
            Some(object) if object.key == key => Subject::Object(object),
            Some(merged) if merged.key.covers(&key) && !merged.is_lost() => Subject::Gone,
            _ => Subject::Other,
        })
    }
}

/// What a report is about.
enum Subject {
    Object(PersistedObject),
    /// Something that only a verification can find mended, such as the buffer or `_meta/`.
    Other,
    /// Nothing that the store still needs.
    Gone,
}

impl Entry {
    fn new(report: DamageReport, is_stored: bool) -> Self {
        Self {
            report,
            is_stored,
            is_mended: false,
            checked_at: Instant::now(),
        }
    }
}
