//! Group commit: who leads, who is woken, and what a failure, a close or a power cut leaves.

use std::{
    collections::BTreeMap,
    pin::Pin,
    task::{Context, Waker},
    time::Duration,
};

use bucketlog_seglog::{
    Commit, Compaction, ErrorKind, NewEntry, Options, Result, SegmentedLog, Seq, SyncMode,
    TransactionLog,
};
use shuttle::{future::block_on, thread};

use crate::support::{Disk, explore, pick};

const WRITERS: u8 = 3;
const FOREVER: Duration = Duration::MAX;
const OFTEN: Duration = Duration::from_millis(1);

/// The name of a batch, which is the value of both its entries.
type Name = [u8; 2];

fn submit(log: &SegmentedLog, name: Name) -> Result<Commit> {
    log.submit(&[NewEntry::append(b"k", &name); 2])
}

/// Waits as a thread does, which may lead, or as a task, which the background thread must serve.
fn finish(commit: Commit) -> Result<Seq> {
    if pick(&[true, false]) {
        commit.wait()
    } else {
        block_on(commit)
    }
}

/// The first number of each batch in the log. All must be whole, and there once.
fn batches(log: &SegmentedLog) -> BTreeMap<Name, Seq> {
    let mut entries = Vec::new();
    log.for_each(|entry| entries.push((Name::try_from(entry.value).unwrap(), entry.seq)))
        .unwrap();
    let mut batches = BTreeMap::new();
    for batch in entries.chunks(2) {
        let (name, seq) = batch[0];
        assert_eq!(batch, [(name, seq), (name, seq.next())]);
        assert_eq!(batches.insert(name, seq), None, "{name:?} is there twice");
    }
    batches
}

/// Has each writer `write` two batches while `meanwhile` runs. Gives those that were acknowledged.
fn race(
    write: impl Fn(Name) -> Option<Seq> + Sync,
    meanwhile: impl FnOnce(),
) -> BTreeMap<Name, Seq> {
    let write_two = |writer| [[writer, 0], [writer, 1]].map(|name| Some((name, write(name)?)));
    thread::scope(|scope| {
        let writers = Vec::from_iter((0..WRITERS).map(|n| scope.spawn(move || write_two(n))));
        meanwhile();
        let written = writers.into_iter().flat_map(|each| each.join().unwrap());
        written.flatten().collect()
    })
}

fn after_a_power_cut(disk: &Disk, log: SegmentedLog) -> BTreeMap<Name, Seq> {
    disk.cut_power();
    drop(log);
    batches(&disk.open(Options::default().background_threads(false)))
}

fn assert_holds(all: &BTreeMap<Name, Seq>, some: &BTreeMap<Name, Seq>) {
    for (name, seq) in some {
        assert_eq!(all.get(name), Some(seq), "batch {name:?} is lost");
    }
}

fn with_or_without_threads() -> Options {
    Options::default().background_threads(pick(&[true, true, false]))
}

#[test]
fn every_waiter_is_woken_and_then_reads_its_batch_and_all_before_it() {
    explore(|| {
        let disk = Disk::new();
        let log = disk.open(with_or_without_threads());
        let write = |name| {
            let seq = finish(submit(&log, name).unwrap()).unwrap();
            let seen = batches(&log);
            assert_eq!(seen.get(&name), Some(&seq));
            let before = seen.values().filter(|&&other| other < seq).count();
            assert_eq!(seq.get(), 2 * before as u64 + 1);
            Some(seq)
        };
        let written = race(write, || ());
        assert_eq!(after_a_power_cut(&disk, log), written);
    });
}

#[test]
fn a_commit_that_nobody_waits_for_is_written_and_wakes_a_follower() {
    explore(|| {
        let log = Disk::new().open(Options::default());
        let write = |name| {
            let commit = submit(&log, name).unwrap();
            if pick(&[true, false]) {
                finish(commit.clone()).unwrap();
            }
            Some(commit.first_seq())
        };
        let last = Seq::new(4 * u64::from(WRITERS));
        let written = race(write, || assert!(log.wait_for(last, FOREVER).unwrap()));
        assert_eq!(batches(&log), written);
    });
}

#[test]
fn what_was_acknowledged_or_read_survives_a_power_cut_at_any_moment() {
    explore(|| {
        let disk = Disk::new();
        let log = disk.open(with_or_without_threads());
        disk.kill_within(30);
        let mut read = BTreeMap::new();
        let follow = || {
            for _ in 0..3 {
                let _ = log.for_each(|entry| {
                    let name = Name::try_from(entry.value).unwrap();
                    read.entry(name).or_insert(entry.seq);
                });
                thread::yield_now();
            }
        };
        let written = race(|name| submit(&log, name).and_then(finish).ok(), follow);
        let kept = after_a_power_cut(&disk, log);
        assert_holds(&kept, &written);
        assert_holds(&kept, &read);
    });
}

#[test]
fn after_a_resume_the_log_holds_just_the_writes_that_succeeded() {
    explore(|| {
        let disk = Disk::new();
        let log = disk.open(with_or_without_threads());
        disk.fail_within(20);
        disk.fail_within(40);
        let resume = || while log.resume().is_err() {};
        let write = |name| {
            let outcome = submit(&log, name).and_then(finish);
            outcome.inspect_err(|_| resume()).ok()
        };
        let mut written = race(write, resume);
        disk.0.stop_failing();
        let last = [WRITERS, 0];
        written.insert(last, submit(&log, last).and_then(finish).unwrap());
        assert_eq!(batches(&log), written);
        assert_eq!(after_a_power_cut(&disk, log), written);
    });
}

#[test]
fn a_writer_that_waits_for_each_commit_is_never_told_that_the_log_is_busy() {
    explore(|| {
        let log = Disk::new().open(Options::default().max_pending_bytes(1));
        for n in 0..3 {
            let mut commit = submit(&log, [0, n]).unwrap();
            // A task may be polled before it is woken, and so see the outcome at its earliest.
            let mut context = Context::from_waker(Waker::noop());
            while Pin::new(&mut commit).poll(&mut context).is_pending() {
                thread::yield_now();
            }
        }
    });
}

#[test]
fn whoever_sees_a_failure_and_resumes_can_write_at_once() {
    explore(|| {
        let disk = Disk::new();
        let log = disk.open(with_or_without_threads());
        disk.fail_within(20);
        let write = |name| {
            let attempt = || submit(&log, name).and_then(finish);
            let outcome = attempt().or_else(|_| log.resume().and_then(|()| attempt()));
            Some(outcome.unwrap())
        };
        let written = race(write, || ());
        assert_eq!(after_a_power_cut(&disk, log), written);
    });
}

#[test]
fn nothing_is_committed_behind_a_write_that_failed() {
    explore(|| {
        let disk = Disk::new();
        let log = disk.open(with_or_without_threads());
        disk.fail_within(20);
        let written = race(|name| submit(&log, name).and_then(finish).ok(), || ());
        let last = written.values().max().map_or(0, |seq| seq.next().get());
        assert_eq!(last, 2 * written.len() as u64, "a gap in {written:?}");
        assert_holds(&after_a_power_cut(&disk, log), &written);
    });
}

#[test]
fn closing_commits_every_batch_that_was_taken_and_ends_the_threads() {
    explore(|| {
        let disk = Disk::new();
        let sync = pick(&[SyncMode::Always, SyncMode::Every(OFTEN), SyncMode::Manual]);
        let log = disk.open(Options::default().sync(sync));
        let write = |name| match submit(&log, name) {
            Ok(commit) if pick(&[true, false]) => Some(commit.first_seq()),
            Ok(commit) => Some(finish(commit).unwrap()),
            Err(refusal) => {
                assert_eq!(refusal.kind(), ErrorKind::Closed);
                None
            }
        };
        let close = || {
            log.wait_for(Seq::FIRST, pick(&[Duration::ZERO, FOREVER]))
                .unwrap();
            log.close().unwrap();
        };
        let taken = race(write, close);
        assert_eq!(after_a_power_cut(&disk, log), taken);
    });
}

#[test]
fn a_sync_covers_every_batch_that_was_submitted_before_it() {
    explore(|| {
        let disk = Disk::new();
        let log = disk.open(with_or_without_threads().sync(SyncMode::Manual));
        disk.kill_within(40);
        let write = |name| {
            let seq = submit(&log, name).ok()?.first_seq();
            log.sync().ok().map(|()| seq)
        };
        let synced = race(write, || ());
        assert_holds(&after_a_power_cut(&disk, log), &synced);
    });
}

#[test]
fn compaction_in_the_background_costs_writers_and_readers_nothing() {
    explore(|| {
        let disk = Disk::new();
        let log = disk.open(Options::default().compact_every(OFTEN, Compaction::full()));
        let write = |name| {
            let seq = finish(submit(&log, name).unwrap()).unwrap();
            assert_eq!(batches(&log).get(&name), Some(&seq));
            Some(seq)
        };
        let written = race(write, || ());
        assert_eq!(after_a_power_cut(&disk, log), written);
    });
}
