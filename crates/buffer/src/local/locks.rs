//! The locks, and the times at which the open batches began, in the [`LockTable`]. Every call may block.

use std::{path::PathBuf, time::Duration};

use bucketlog_types::{StoreName, Timestamp};

use super::lock_table::LockTable;
use crate::{Lease, Lock};

/// Begins the keys of timestamps. Those of locks begin with a letter.
const OPENED: u8 = 0;

pub(super) struct Locks {
    table: LockTable,
    next_token: u64,
    /// The table's losses and the log's resumes when the times were last filled in.
    filled_at: Option<(u64, u64)>,
}

impl Locks {
    pub fn new(dir: Option<PathBuf>) -> Self {
        Self {
            table: LockTable::new(dir),
            next_token: 0,
            filled_at: None,
        }
    }

    pub fn lock(&mut self, lock: Lock, duration: Duration, now: Timestamp) -> Option<Lease> {
        // A lease from the future shows that the clock stepped back, and would last far too long.
        if self
            .holder(&lock)
            .is_some_and(|[_, from, until]| (from..until).contains(&now.as_millis()))
        {
            return None;
        }
        self.next_token += 1;
        let held = [
            self.next_token,
            now.as_millis(),
            (now + duration).as_millis(),
        ];
        self.table.insert(
            lock.to_string().as_bytes(),
            held.map(u64::to_be_bytes).as_flattened(),
        );
        Some(Lease::new(lock, self.next_token))
    }

    pub fn unlock(&mut self, lease: &Lease) {
        if self
            .holder(&lease.lock)
            .is_some_and(|[token, ..]| token == lease.token)
        {
            self.table.remove(lease.lock.to_string().as_bytes());
        }
    }

    fn holder(&mut self, lock: &Lock) -> Option<[u64; 3]> {
        let value = self.table.get(lock.to_string().as_bytes())?;
        <[[u8; 8]; 3]>::try_from(value.as_chunks().0)
            .ok()
            .map(|words| words.map(u64::from_be_bytes))
    }

    /// Whether the times may lack open batches that it was told of, or never was. The caller then
    /// notes them all.
    pub fn needs_refill(&mut self, resumes: u64) -> bool {
        let now = Some((self.table.losses, resumes));
        std::mem::replace(&mut self.filled_at, now) != now
    }

    pub fn note_opened(&mut self, store: &StoreName, at: Timestamp) {
        self.table.insert(&opened_key(at, store), &[]);
    }

    /// The stores whose batch was opened by `cutoff` or after `now`. Batches that are no longer open
    /// are dropped from the table on the way.
    pub fn opened_outside(
        &mut self,
        cutoff: Timestamp,
        now: Timestamp,
        is_open: impl Fn(&StoreName, Timestamp) -> bool,
    ) -> Vec<StoreName> {
        let after = |time: Timestamp| opened_key(time + Duration::from_millis(1), "");
        let mut keys = self.table.keys(&(vec![OPENED]..after(cutoff)));
        keys.extend(self.table.keys(&(after(now)..vec![OPENED + 1])));
        let mut stores = Vec::new();
        for key in keys {
            match parse_opened_key(&key).filter(|(at, store)| is_open(store, *at)) {
                Some((_, store)) => stores.push(store),
                None => self.table.remove(&key),
            }
        }
        stores
    }
}

fn opened_key(at: Timestamp, store: &str) -> Vec<u8> {
    [
        &[OPENED][..],
        &at.as_millis().to_be_bytes(),
        store.as_bytes(),
    ]
    .concat()
}

fn parse_opened_key(key: &[u8]) -> Option<(Timestamp, StoreName)> {
    let (millis, store) = key.get(1..)?.split_first_chunk()?;
    Some((
        Timestamp::from_millis(u64::from_be_bytes(*millis)),
        str::from_utf8(store).ok()?.parse().ok()?,
    ))
}
