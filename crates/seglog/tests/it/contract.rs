//! The trait's contract, on each implementation.

use std::ops::RangeInclusive;

use bucketlog_seglog::{
    Commit, Compaction, CompactionReport, FaultyFileSystem, MemoryLog, NewEntry, Options, Result,
    SegmentedLog, Seq, SyncMode, TransactionLog, Visitor, contract,
};

use crate::support::{DIR, open, simulated};

#[test]
fn the_log_in_memory_keeps_the_contract() {
    contract::check(MemoryLog::new);
}

#[test]
fn the_segmented_log_keeps_the_contract_on_a_real_disk() {
    let root = tempfile::tempdir().unwrap();
    let mut names = 0..;
    contract::check(|| {
        SegmentedLog::open(root.path().join(format!("{:?}", names.next()))).unwrap()
    });
    contract::check_reopening(|| SegmentedLog::open(root.path().join("a/b")).unwrap());
}

#[test]
fn the_segmented_log_keeps_the_contract_with_any_segment_size_and_mode() {
    let modes: [fn(Options) -> Options; _] = [
        |options| options,
        |options| options.background_threads(true),
        |options| options.sync(SyncMode::Manual),
    ];
    for segment_bytes in [0, 100, 1 << 20] {
        for mode in modes {
            let options = || mode(simulated(&FaultyFileSystem::new(1), segment_bytes));
            contract::check(|| SegmentedLog::open_with(DIR, options()).unwrap());
        }
        let disk = FaultyFileSystem::new(1);
        contract::check_reopening(|| open(&disk, segment_bytes).unwrap());
    }
}

struct OnlyRequiredMethods(MemoryLog);

impl TransactionLog for OnlyRequiredMethods {
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit> {
        let (commit, completer) = Commit::pending(self.0.submit(batch)?.first_seq());
        std::thread::spawn(|| completer.complete(Ok(())));
        Ok(commit)
    }

    fn scan(&self, range: RangeInclusive<Seq>, visit: &mut Visitor<'_>) -> Result<()> {
        self.0.scan(range, visit)
    }

    fn next_seq(&self) -> Seq {
        self.0.next_seq()
    }

    fn size(&self) -> u64 {
        self.0.size()
    }

    fn compact(&self, options: &Compaction) -> Result<CompactionReport> {
        self.0.compact(options)
    }

    fn resume(&self) -> Result<()> {
        self.0.resume()
    }
}

#[test]
fn a_log_with_only_the_required_methods_keeps_the_contract() {
    contract::check(|| OnlyRequiredMethods(MemoryLog::new()));
}
