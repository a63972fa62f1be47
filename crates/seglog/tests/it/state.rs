//! The state machine.

use std::{error::Error, sync::Arc, thread};

use bucketlog_seglog::{
    Entry, ErrorKind, Fault, FaultyFileSystem, MemoryLog, NewEntry, OwnedEntry, SegmentedLog, Seq,
    State, StateMachine, StateOptions, TransactionLog,
};

use crate::support::*;

#[derive(Default)]
struct History(Vec<OwnedEntry>);

impl State for History {
    fn apply(&mut self, entry: Entry<'_>) -> Result<(), Box<dyn Error + Send + Sync>> {
        match entry.key {
            b"refuse" => return Err("not this one".into()),
            b"panic" => panic!("not this one"),
            _ => self.0.push(entry.into()),
        }
        Ok(())
    }
}

fn machine(disk: &FaultyFileSystem, threads: bool) -> StateMachine<History> {
    let log = SegmentedLog::open_with(DIR, simulated(disk, 4000).background_threads(threads));
    let options = StateOptions::default().background_threads(threads);
    StateMachine::open_with(Arc::new(log.unwrap()), History::default(), options).unwrap()
}

fn history(machine: &StateMachine<History>) -> Vec<OwnedEntry> {
    machine.read(|history| history.0.clone())
}

#[test]
fn concurrent_updates_are_applied_in_the_order_and_form_of_a_replay() {
    for threads in [true, false] {
        let disk = FaultyFileSystem::new(1);
        let live = machine(&disk, threads);
        let update = |is_task| {
            for _ in 0..50 {
                let applied = live.submit(&[NewEntry::append(b"k", b"v"); 2]).unwrap();
                let seq = if is_task {
                    block_on(applied)
                } else {
                    applied.wait()
                }
                .unwrap();
                let len = live.read(|history| history.0.len()) as u64;
                assert!(len > seq.get() && len.is_multiple_of(2));
            }
        };
        thread::scope(|scope| (0..4).for_each(|n| drop(scope.spawn(move || update(n < 2)))));
        disk.cut_power();
        assert_eq!(history(&live).len(), 400);
        assert_eq!(history(&machine(&disk, threads)), history(&live));
    }
}

#[test]
fn an_update_whose_write_fails_is_not_applied_and_later_ones_are_after_resuming() {
    for threads in [true, false] {
        let disk = FaultyFileSystem::new(1);
        let machine = machine(&disk, threads);
        disk.fail_call(disk.calls(), Fault::Before);
        assert!(
            machine
                .submit(&[NewEntry::put(b"lost", b"")])
                .unwrap()
                .wait()
                .is_err()
        );
        assert!(machine.submit(&[NewEntry::put(b"refused", b"")]).is_err());
        machine.log().resume().unwrap();
        machine
            .submit(&[NewEntry::put(b"kept", b"")])
            .unwrap()
            .wait()
            .unwrap();
        assert_eq!(history(&machine).len(), 1);
        assert_eq!(history(&machine), read_all(machine.log()).unwrap());
    }
}

#[test]
fn dropping_the_machine_finishes_its_updates_and_frees_the_log() {
    for threads in [true, false] {
        let disk = FaultyFileSystem::new(1);
        let applied = machine(&disk, threads)
            .submit(&[NewEntry::put(b"k", b"v")])
            .unwrap();
        assert_eq!(applied.outcome().unwrap().unwrap(), Seq::FIRST);
        assert_eq!(history(&machine(&disk, threads)).len(), 1);
    }
}

#[test]
fn a_state_that_refuses_an_entry_or_panics_stops_the_machine() {
    for key in [&b"refuse"[..], b"panic"] {
        let machine = StateMachine::open(Arc::new(MemoryLog::new()), History::default()).unwrap();
        let error = machine
            .submit(&[NewEntry::put(key, b"")])
            .unwrap()
            .wait()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Rejected);
        assert!(machine.submit(&[NewEntry::put(b"k", b"")]).is_err());
    }
    let log = Arc::new(MemoryLog::new());
    log.write(NewEntry::put(b"refuse", b"")).unwrap();
    let error = StateMachine::open(log, History::default()).err().unwrap();
    assert_eq!(
        error.to_string(),
        "cannot apply entry 1 of the log: not this one"
    );
}

#[test]
fn a_snapshot_takes_the_place_of_the_entries_that_it_covers() {
    let log = Arc::new(MemoryLog::new());
    let live = StateMachine::open(log.clone(), History::default()).unwrap();
    let update = || {
        live.submit(&[NewEntry::append(b"k", b"v")])
            .unwrap()
            .wait()
            .unwrap()
    };
    update();
    let (saved, seq) = live.snapshot(|history, seq| (history.0.clone(), seq));
    let last = update();
    let restore = || {
        let options = StateOptions::default().replay_after(seq);
        let restored = StateMachine::open_with(log.clone(), History(saved.clone()), options);
        restored
            .map(|machine| history(&machine))
            .map_err(|error| error.kind())
    };
    assert_eq!(restore(), Ok(history(&live)));
    log.drop_before(seq.next()).unwrap();
    assert_eq!(restore(), Ok(history(&live)));
    log.drop_before(last.next()).unwrap();
    assert_eq!(restore(), Err(ErrorKind::FellBehind));
}
