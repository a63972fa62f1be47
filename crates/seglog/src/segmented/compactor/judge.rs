//! Finding what is live, within a bound on memory.
//!
//! The log is judged one window of sequence numbers at a time, from the oldest. A window is as
//! long as its keys fit in memory; the rest of the log is only searched for those keys.

use std::collections::{HashMap, VecDeque};

use super::source::Source;
use crate::{Compaction, Op, Result, Seq, format::summary::Run, segmented::engine::Engine};

/// What a key costs beside its bytes: its allocation, and its slot in a table that is growing.
const KEY_OVERHEAD: usize = 128;

/// What is to become of one sealed segment.
pub struct Verdict {
    pub source: Source,
    pub tally: Tally,
    /// It is to be replaced for its own sake. Otherwise it stays, unless it is merged.
    pub must_go: bool,
}

#[derive(Default)]
pub struct Tally {
    /// Whether each of the source's runs is live.
    pub live: Vec<bool>,
    pub live_entries: u64,
    pub live_bytes: u64,
    pub expired_deletes: u64,
    pub last_expired_delete: Seq,
    has_superseded_runs: bool,
}

#[derive(Default)]
struct KeyState {
    /// Its last put or delete in the whole log.
    last_reset: Seq,
    /// An earlier segment that may stay has entries under it, so its delete must stay too.
    lingers: bool,
}

type Keys = HashMap<Box<[u8]>, KeyState>;

pub struct Judge<'a> {
    engine: &'a Engine,
    options: &'a Compaction,
    start: Seq,
    now: u64,
    may_write: bool,
    young_deletes: bool,
}

impl<'a> Judge<'a> {
    pub fn new(engine: &'a Engine, options: &'a Compaction, start: Seq, may_write: bool) -> Self {
        Self {
            engine,
            options,
            start,
            now: engine.options.clock.now(),
            may_write,
            young_deletes: false,
        }
    }

    /// Whether time alone could change a verdict.
    pub fn has_young_deletes(&self) -> bool {
        self.young_deletes
    }

    /// Hands over the verdict on each of `sealed`, in order.
    pub fn run(
        &mut self,
        mut sealed: VecDeque<Source>,
        active: Option<&Source>,
        mut deliver: impl FnMut(Verdict) -> Result<()>,
    ) -> Result<()> {
        let (mut from, mut tally) = (Seq::FIRST, Tally::default());
        let mut untidy = Vec::new();
        while !sealed.is_empty() {
            let (mut keys, until) = self.load_window(&sealed, active, from)?;
            for source in &untidy {
                mark_lingering(source, &mut keys)?;
            }
            while let Some(source) = sealed.front() {
                self.engine.check_writable()?;
                source.for_each_run(from..until, |key, run| {
                    self.count(run, keys.get(key), &mut tally);
                })?;
                let Some(source) = sealed.pop_front_if(|s| s.segment.extent.last < until) else {
                    break;
                };
                let verdict = self.verdict(source, std::mem::take(&mut tally));
                if !verdict.must_go
                    && verdict.tally.has_superseded_runs
                    && self.options.drops_deletes()
                {
                    mark_lingering(&verdict.source, &mut keys)?;
                    untidy.push(verdict.source.clone());
                }
                deliver(verdict)?;
            }
            from = until;
        }
        Ok(())
    }

    /// The keys of the window that begins at `from`, and the number before which it ends.
    fn load_window(
        &self,
        sealed: &VecDeque<Source>,
        active: Option<&Source>,
        from: Seq,
    ) -> Result<(Keys, Seq)> {
        let (mut keys, mut used, mut until) = (Keys::new(), 0, Seq::MAX);
        let sources = sealed.iter().map(|source| (source, true));
        for (source, is_sealed) in sources.chain(active.map(|source| (source, false))) {
            self.engine.check_writable()?;
            source.for_each_run(from..Seq::MAX, |key, run| {
                let is_open = is_sealed && until == Seq::MAX;
                let last_reset = match run.op {
                    Op::Append if !is_open => return,
                    Op::Append => Seq::default(),
                    Op::Put | Op::Delete => run.first,
                };
                if let Some(state) = keys.get_mut(key) {
                    state.last_reset = state.last_reset.max(last_reset);
                } else if is_open {
                    used += key.len() + KEY_OVERHEAD;
                    if used > self.options.memory_limit && !keys.is_empty() {
                        until = run.first;
                    } else {
                        keys.entry(key.into()).or_default().last_reset = last_reset;
                    }
                }
            })?;
        }
        Ok((keys, until))
    }

    fn count(&mut self, run: Run, key: Option<&KeyState>, tally: &mut Tally) {
        let superseded =
            run.first < self.start || key.is_some_and(|key| key.last_reset > run.first);
        let is_last_trace =
            !superseded && run.op == Op::Delete && key.is_some_and(|key| !key.lingers);
        let expired = is_last_trace && self.options.delete_has_expired(run.timestamp, self.now);
        self.young_deletes |= is_last_trace && !expired && self.options.drops_deletes();
        tally.live.push(!superseded && !expired);
        if superseded {
            tally.has_superseded_runs = true;
        } else if expired {
            tally.expired_deletes += 1;
            tally.last_expired_delete = run.first;
        } else {
            tally.live_entries += run.entries;
            tally.live_bytes += run.bytes;
        }
    }

    fn verdict(&self, source: Source, tally: Tally) -> Verdict {
        let extent = source.segment.extent;
        let gain = extent.len.saturating_sub(tally.live_bytes);
        let is_worth_copying = self.may_write
            && tally.live_entries < extent.entries
            && gain * 100 >= extent.len * u64::from(self.options.min_gain_percent);
        Verdict {
            must_go: tally.live_entries == 0 || is_worth_copying,
            source,
            tally,
        }
    }
}

fn mark_lingering(source: &Source, keys: &mut Keys) -> Result<()> {
    source.for_each_run(Seq::FIRST..Seq::MAX, |key, _| {
        if let Some(state) = keys.get_mut(key) {
            state.lingers = true;
        }
    })
}
