//! Random writes, compactions, faults, crashes and reopenings, checked against a map.

use std::time::Duration;

use bucketlog_seglog::{
    Compaction, Entry, ErrorKind, FaultyFileSystem, NewEntry, Op, OwnedEntry, SegmentedLog, Seq,
    SyncMode, TransactionLog,
};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::support::{DIR, map_of, read_all, simulated};

#[derive(Clone, Debug)]
enum Step {
    /// Batches of (op, key, value length), submitted together after a gap in the numbers.
    Write(Vec<Vec<(Op, u8, usize)>>, u64),
    Compact(Compaction),
    DropBefore(u64),
    Sync,
    FailRandomly(f64),
    LeaveRoom(Option<u64>),
    KillWithin(u64),
    Reopen(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Close,
    Kill,
    PowerCut,
}

fn step() -> impl Strategy<Value = Step> {
    let op = prop::sample::select(&[Op::Put, Op::Delete, Op::Append, Op::Append][..]);
    let len = prop_oneof![20 => 0..60_usize, 4 => 0..700_usize, 1 => 8000..9000_usize];
    let batches = vec(vec((op, 0..7_u8, len), 1..5), 1..3);
    let gain = prop::sample::select(&[0, 50, 90][..]);
    let memory = prop::sample::select(&[0, 400, 1 << 20][..]);
    let compaction =
        (any::<[bool; 2]>(), gain, memory).prop_map(|([active, keep], gain, memory)| {
            let age = if keep && active {
                Duration::MAX
            } else {
                Duration::ZERO
            };
            let options = Compaction::default().drop_deletes_older_than(age);
            options
                .include_active(active)
                .min_gain_percent(gain)
                .memory_limit(memory)
        });
    let ending = prop::sample::select(&[Ending::Close, Ending::Kill, Ending::PowerCut][..]);
    prop_oneof![
        24 => (batches, 0..3_u64).prop_map(|(batches, gap)| Step::Write(batches, gap)),
        8 => compaction.prop_map(Step::Compact),
        1 => (0..100_u64).prop_map(Step::DropBefore),
        2 => Just(Step::Sync),
        3 => prop::sample::select(&[0.0, 0.02, 0.1][..]).prop_map(Step::FailRandomly),
        2 => prop::option::of(0..2000_u64).prop_map(Step::LeaveRoom),
        2 => (0..60_u64).prop_map(Step::KillWithin),
        5 => ending.prop_map(Step::Reopen),
    ]
}

struct World {
    disk: FaultyFileSystem,
    log: SegmentedLog,
    segment_bytes: u64,
    mode: SyncMode,
    /// Every batch that may be in the log, in order.
    batches: Vec<Vec<OwnedEntry>>,
    /// How many of them were acknowledged, and how many of those are known to be synced.
    committed: usize,
    durable: usize,
    start: Seq,
    fault_rate: f64,
}

impl World {
    fn new(seed: u64, segment_bytes: u64, mode: SyncMode) -> Self {
        let disk = FaultyFileSystem::new(seed);
        let log = SegmentedLog::open_with(DIR, simulated(&disk, segment_bytes).sync(mode)).unwrap();
        Self {
            disk,
            log,
            segment_bytes,
            mode,
            batches: Vec::new(),
            committed: 0,
            durable: 0,
            start: Seq::FIRST,
            fault_rate: 0.0,
        }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Write(batches, gap) => self.write(&batches, gap),
            Step::Compact(options) => drop(self.log.compact(&options)),
            Step::DropBefore(seq) => self.drop_before(Seq::new(seq)),
            Step::Sync if self.log.sync().is_ok() => self.durable = self.committed,
            Step::Sync => {}
            Step::FailRandomly(rate) => self.fault_rate = rate,
            Step::LeaveRoom(room) => self
                .disk
                .set_capacity(room.map(|r| r + self.disk.used_bytes())),
            Step::KillWithin(calls) => self.disk.kill_at_call(self.disk.calls() + calls),
            Step::Reopen(ending) => self.reopen(ending),
        }
        self.disk.fail_randomly(self.fault_rate);
        if let Ok(found) = read_all(&self.log) {
            assert!(
                self.agrees(&found, self.committed),
                "the log differs from the map"
            );
        }
    }

    fn write(&mut self, batches: &[Vec<(Op, u8, usize)>], gap: u64) {
        if self.log.resume().is_err() {
            return;
        }
        self.batches.truncate(self.committed);
        let mut commits = Vec::new();
        for batch in batches {
            let seqs = self.log.next_seq().get() + gap..;
            let entries = batch.iter().zip(seqs).map(|(&(op, key, len), seq)| {
                let timestamp = seq.wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let key = vec![key; key.into()];
                let value = vec![seq as u8; if op == Op::Delete { 0 } else { len }];
                OwnedEntry::from(Entry::new(Seq::new(seq), timestamp, op, &key, &value))
            });
            let entries: Vec<_> = entries.collect();
            let batch: Vec<NewEntry> = entries.iter().map(|e| e.as_entry().into()).collect();
            commits.push(self.log.submit(&batch).unwrap());
            self.batches.push(entries);
        }
        let outcomes: Vec<_> = commits.iter().map(|commit| commit.wait().is_ok()).collect();
        assert!(
            outcomes.is_sorted_by(|a, b| a >= b),
            "a write succeeded after one failed"
        );
        self.committed += outcomes.iter().filter(|&&ok| ok).count();
        if self.mode == SyncMode::Always {
            self.durable = self.committed;
        }
    }

    /// A failed drop may or may not take effect, so this one is made without faults.
    fn drop_before(&mut self, seq: Seq) {
        self.disk.set_capacity(None);
        self.disk.stop_failing();
        let last = self.batches[..self.committed].iter().flatten().last();
        let seq = seq.min(last.map_or(Seq::FIRST, |entry| entry.seq.next()));
        if self.log.drop_before(seq).is_ok() {
            self.start = self.start.max(seq);
        }
    }

    fn reopen(&mut self, ending: Ending) {
        if ending == Ending::Close && self.log.close().is_ok() {
            self.batches.truncate(self.committed);
            self.durable = self.committed;
        }
        // Recovery itself meets faults and crashes, before it is left in peace.
        let mut attempt = 0;
        let found = loop {
            match ending {
                Ending::Kill => self.disk.kill_process(),
                Ending::Close | Ending::PowerCut => self.disk.cut_power(),
            }
            let options = simulated(&self.disk, self.segment_bytes).sync(self.mode);
            match SegmentedLog::open_with(DIR, options).and_then(|log| Ok((read_all(&log)?, log))) {
                Ok((found, log)) => {
                    self.log = log;
                    break found;
                }
                Err(error) => assert!(attempt < 2 && error.kind() == ErrorKind::Io, "{error}"),
            }
            attempt += 1;
            if attempt == 2 {
                self.disk.stop_failing();
            }
        };
        let next = self.log.next_seq();
        let at_least = if ending == Ending::Kill {
            self.committed
        } else {
            self.durable
        };
        let possible = (at_least..=self.batches.len()).rev();
        let mut possible = possible.filter(|&count| {
            self.batches[..count]
                .iter()
                .flatten()
                .all(|entry| entry.seq < next)
        });
        let kept = possible.find(|&count| self.agrees(&found, count));
        let kept = kept.unwrap_or_else(|| panic!("no run of whole batches gives {found:?}"));
        self.batches.truncate(kept);
        (self.committed, self.durable) = (kept, kept);
    }

    /// Whether `found` is what compaction could leave of the first `count` batches.
    fn agrees(&self, found: &[OwnedEntry], count: usize) -> bool {
        let written = self.batches[..count].iter().flatten();
        let written: Vec<_> = written
            .filter(|entry| entry.seq >= self.start)
            .cloned()
            .collect();
        let mut rest = written.iter();
        found
            .iter()
            .all(|entry| rest.any(|original| original == entry))
            && map_of(found) == map_of(&written)
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_log_agrees_with_a_map_through_faults_compactions_and_crashes(
        seed: u64,
        segment_bytes in prop::sample::select(&[1, 300, 2000, 40_000][..]),
        mode in prop::sample::select(&[SyncMode::Always, SyncMode::Always, SyncMode::Manual][..]),
        steps in vec(step(), 1..80),
    ) {
        let mut world = World::new(seed, segment_bytes, mode);
        steps.into_iter().for_each(|step| world.take(step));
        world.take(Step::Reopen(Ending::PowerCut));
    }
}
