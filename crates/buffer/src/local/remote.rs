//! What the buffer does otherwise on a log whose commits take long.
//!
//! Its index is ahead of the log nearly all the time then, so a read that waited for the last write
//! would always wait. Reads get a second index, which each change enters once it is committed.

use std::collections::VecDeque;

use async_trait::async_trait;
use bucketlog_seglog::{Commit, Entry, Op, Seq};
use bucketlog_types::{Result, StoreName, logged};

use super::{
    entries::Entries,
    key::Key,
    log_index::{BufferedStore, LogIndex},
    value::{LOG_NAME, PushHeader, Value},
};
use crate::{CursorSet, StoreState, Writer};

/// The hold on a log that is across a network, where another process can take it over.
#[async_trait]
pub trait Tenure: Send + Sync {
    /// Comes before each answer of the buffer, and so should seldom wait.
    ///
    /// # Errors
    ///
    /// If another process may have written to the log, so that the answer could be stale.
    async fn check_current(&self) -> Result<()>;

    /// Comes after a change that had nothing to write, whose answer no commit vouches for.
    ///
    /// # Errors
    ///
    /// Unless it is certain that no other process had written to the log when this call began.
    async fn confirm(&self) -> Result<()>;

    /// Waits until [`check_current`](Self::check_current) fails for good.
    async fn ended(&self);
}

/// The index as of the last commit.
pub(super) struct Committed {
    index: LogIndex,
    under_way: VecDeque<(Commit, Vec<Step>)>,
}

/// A part of a change. All but a push, which is the common one, are copies from the index that is
/// ahead. So the rules of a change are not stated twice.
enum Step {
    Push(StoreName, Seq, PushHeader),
    Store(StoreState, Option<Box<BufferedStore>>),
    Cursors(StoreName, Option<CursorSet>),
    Writer(Writer),
}

impl Committed {
    pub fn new(index: LogIndex) -> Self {
        Self {
            index,
            under_way: VecDeque::new(),
        }
    }

    /// It has no producers, and counts no bytes.
    pub fn index(&mut self) -> &LogIndex {
        while let Some((commit, steps)) =
            (self.under_way).pop_front_if(|(commit, _)| commit.outcome().is_some())
        {
            if let Some(Ok(_)) = commit.outcome() {
                steps
                    .into_iter()
                    .for_each(|step| step.take(&mut self.index));
            }
        }
        &self.index
    }

    /// Notes a change that has submitted `entries`, and has left the index that is ahead as `after`.
    pub fn note(&mut self, commit: Commit, entries: &Entries, after: &LogIndex) {
        self.index();
        let (mut steps, mut copied) = (Vec::new(), None);
        for entry in entries.numbered_from(commit.first_seq()) {
            match Key::of(&entry) {
                Ok(Key::Writer) => steps.push(Step::Writer(after.writer.clone())),
                Ok(Key::Cursors(name)) => {
                    let set = after.cursors.get(&name).cloned();
                    steps.push(Step::Cursors(name, set));
                }
                // A copy already has all that the change does to its store.
                Ok(Key::Store(name) | Key::Batch(name, ..)) if copied.as_ref() != Some(&name) => {
                    if let Some(push) = push_in(&entry) {
                        steps.push(Step::Push(name, entry.seq, push));
                    } else if let Some(state) = after.state(&name) {
                        let store = after.stores.get(&name).map(BufferedStore::outline);
                        steps.push(Step::Store(state.into_owned(), store.map(Box::new)));
                        copied = Some(name);
                    }
                }
                Ok(Key::Store(_) | Key::Batch(..) | Key::Producer(..)) | Err(_) => {}
            }
        }
        self.under_way.push_back((commit, steps));
    }
}

fn push_in(entry: &Entry<'_>) -> Option<PushHeader> {
    match (entry.op, logged::decode(LOG_NAME, entry)) {
        (Op::Append, Ok((Value::Push(push), _))) => Some(push),
        _ => None,
    }
}

impl Step {
    fn take(self, index: &mut LogIndex) {
        match self {
            Self::Push(name, seq, push) => {
                if let Some(store) = index.stores.get_mut(&name) {
                    store.note_push(seq, &push);
                }
            }
            Self::Store(state, None) => index.reset(state),
            Self::Store(state, Some(mut store)) => {
                let name = state.name.clone();
                if let Some(before) = index.stores.remove(&name) {
                    store.fill_in_from(before);
                }
                index.reset(state);
                index.stores.insert(name, *store);
            }
            Self::Cursors(name, Some(set)) => index.set_cursors(name, set),
            Self::Cursors(name, None) => drop(index.cursors.remove(&name)),
            Self::Writer(writer) => index.writer = writer,
        }
    }
}
