//! Submitting, waiting, sharing syncs, and holding the directory.

use std::{sync::Arc, thread, time::Duration};

use bucketlog_seglog::{
    Commit, ErrorKind, FaultyFileSystem, NewEntry, Options, SegmentedLog, Seq, SyncMode,
    TransactionLog,
};

use crate::support::*;

fn entry() -> NewEntry<'static> {
    NewEntry::append(b"k", b"v")
}

fn threaded(disk: &FaultyFileSystem) -> Options {
    simulated(disk, 4000).background_threads(true)
}

#[test]
fn submitting_does_no_io_and_batches_share_one_write_and_sync() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, LARGE).unwrap();
    log.write(entry()).unwrap();
    let before = disk.calls();
    let commits: Vec<_> = (0..100).map(|_| log.submit(&[entry()]).unwrap()).collect();
    assert_eq!(disk.calls(), before);
    assert_eq!(numbers(&log), [1], "readers see only what is synced");

    let before = disk.calls();
    commits[99].wait().unwrap();
    assert_eq!(disk.calls(), before + 2);
    assert!(
        commits
            .iter()
            .all(|commit| commit.outcome().unwrap().is_ok())
    );
}

#[test]
fn a_commit_that_is_dropped_or_only_held_is_still_written() {
    let log = SegmentedLog::open_with(DIR, threaded(&FaultyFileSystem::new(1))).unwrap();
    drop(log.submit(&[entry()]).unwrap());
    eventually(|| numbers(&log) == [1]);
    thread::sleep(Duration::from_millis(20));
    let held = log.submit(&[entry()]).unwrap();
    eventually(|| held.outcome().is_some());
}

#[test]
fn threads_and_tasks_write_together_and_each_commit_follows_the_earlier_ones() {
    for background_threads in [true, false] {
        let disk = FaultyFileSystem::new(1);
        let options = threaded(&disk).background_threads(background_threads);
        let log = SegmentedLog::open_with(DIR, options).unwrap();
        let write = |is_task| {
            for _ in 0..200 {
                let [first, second] = [(); 2].map(|()| log.submit(&[entry()]).unwrap());
                if is_task {
                    block_on(second)
                } else {
                    second.wait()
                }
                .unwrap();
                assert!(first.outcome().unwrap().is_ok());
            }
        };
        thread::scope(|scope| (0..8).for_each(|n| drop(scope.spawn(move || write(n % 2 == 0)))));
        disk.cut_power();
        assert_eq!(
            numbers(&open(&disk, LARGE).unwrap()),
            Vec::from_iter(1..=3200)
        );
    }
}

#[test]
fn a_completer_that_is_dropped_fails_its_commit() {
    let (commit, completer) = Commit::pending(Seq::FIRST);
    assert!(commit.outcome().is_none());
    thread::spawn(|| drop(completer));
    assert_eq!(block_on(commit).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn too_many_pending_bytes_refuse_a_batch_until_they_are_written() {
    let options = simulated(&FaultyFileSystem::new(1), LARGE).max_pending_bytes(100);
    let log = SegmentedLog::open_with(DIR, options).unwrap();
    let commit = log.submit(&[NewEntry::put(b"k", &[0; 200])]).unwrap();
    assert_eq!(log.submit(&[entry()]).unwrap_err().kind(), ErrorKind::Busy);
    commit.wait().unwrap();
    assert_eq!(log.write(entry()).unwrap(), Seq::new(2));
}

#[test]
fn a_large_entry_and_a_long_batch_come_back() {
    let dir = tempfile::tempdir().unwrap();
    let log = SegmentedLog::open(&dir).unwrap();
    let value = vec![7; 129 << 20];
    log.write(NewEntry::put(b"large", &value)).unwrap();
    log.write_batch(&vec![entry(); 300_000]).unwrap();
    drop(log);
    let log = SegmentedLog::open(&dir).unwrap();
    assert!(log.get(Seq::FIRST).unwrap().unwrap().value == value);
    assert_eq!(log.fold_left(0, |count, _| count + 1).unwrap(), 300_001);
}

#[test]
fn syncing_by_hand_or_by_interval_makes_commits_durable() {
    let survives = |disk: &FaultyFileSystem| {
        disk.cut_power();
        numbers(&open(disk, LARGE).unwrap()) == [1, 2]
    };
    let by_hand = |seed, sync| {
        let disk = FaultyFileSystem::new(seed);
        let log =
            SegmentedLog::open_with(DIR, simulated(&disk, LARGE).sync(SyncMode::Manual)).unwrap();
        fill(&log, 2, 10);
        if sync {
            log.sync().unwrap();
        }
        survives(&disk)
    };
    assert!((0..20).all(|seed| by_hand(seed, true)));
    assert!(!(0..20).all(|seed| by_hand(seed, false)));

    for seed in 0..10 {
        let disk = FaultyFileSystem::new(seed);
        let options = threaded(&disk).sync(SyncMode::Every(Duration::from_millis(1)));
        let log = SegmentedLog::open_with(DIR, options).unwrap();
        fill(&log, 2, 10);
        log.sync().unwrap();
        let before = disk.calls();
        fill(&log, 1, 10);
        eventually(|| disk.calls() == before + 2);
        disk.cut_power();
        assert_eq!(numbers(&open(&disk, LARGE).unwrap()), [1, 2, 3]);
    }
}

#[test]
fn small_writes_go_to_space_written_ahead_which_closing_cuts_off() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, LARGE).unwrap();
    let file_len = || read_file(&disk, &files(&disk, ".seg")[0]).len() as u64;
    fill(&log, 20, 40_000);
    assert_eq!(file_len(), log.size());
    fill(&log, 50, 100);
    assert!(file_len() > log.size());
    log.close().unwrap();
    assert_eq!(file_len(), log.size());
}

#[test]
fn one_handle_holds_a_directory_until_it_is_closed() {
    let dir = tempfile::tempdir().unwrap();
    let log = Arc::new(SegmentedLog::open(&dir).unwrap());
    assert_eq!(
        SegmentedLog::open(&dir).unwrap_err().kind(),
        ErrorKind::InUse
    );
    let waiting = Arc::clone(&log);
    let waiting = thread::spawn(move || waiting.wait_for(Seq::new(2), Duration::MAX));
    let pending = log.submit(&[entry()]).unwrap();
    log.close().unwrap();
    log.close().unwrap();

    pending.wait().unwrap();
    assert_eq!(
        waiting.join().unwrap().unwrap_err().kind(),
        ErrorKind::Closed
    );
    assert_eq!(log.write(entry()).unwrap_err().kind(), ErrorKind::Closed);
    assert_eq!(numbers(&SegmentedLog::open(&dir).unwrap()), [1]);
}

#[test]
fn a_log_that_is_only_read_is_neither_created_nor_changed() {
    let root = tempfile::tempdir().unwrap();
    for options in [
        Options::default().create(false),
        Options::default().read_only(true),
    ] {
        for dir in [root.path(), &root.path().join("missing")] {
            let error = SegmentedLog::open_with(dir, options.clone()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::NotFound);
        }
    }
    assert_eq!(root.path().read_dir().unwrap().count(), 0);

    let disk = filled_disk(200, 10, false);
    edit_file(&disk, files(&disk, ".seg").last().unwrap(), |bytes| {
        bytes.push(1)
    });
    disk.mount().remove(&files(&disk, ".idx")[0]).unwrap();
    let before = contents(&disk);
    let log = SegmentedLog::open_with(DIR, simulated(&disk, 200).read_only(true)).unwrap();
    assert!(log.get(Seq::new(2)).unwrap().is_some() && log.torn_tail().is_some());
    assert_eq!(
        log.write(entry()).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    log.close().unwrap();
    assert_eq!(contents(&disk), before);
}
