//! Failed calls, a full disk, and resuming.

use bucketlog_seglog::{
    Compaction, ErrorKind, Fault, FaultyFileSystem, NewEntry, SegmentedLog, Seq, SyncMode,
    TransactionLog,
};

use crate::support::*;

#[test]
fn whichever_call_fails_no_write_is_acknowledged_on_top_and_resuming_removes_it() {
    let mut failures = 0;
    for (call, fault) in
        (0..120).flat_map(|call| Fault::ALL.iter().map(move |&fault| (call, fault)))
    {
        let disk = FaultyFileSystem::new(call);
        let log = open(&disk, 600).unwrap();
        disk.fail_call(disk.calls() + call, fault);
        let mut acknowledged = Vec::new();
        for _ in 0..30 {
            let entry = NewEntry::append(b"k", b"value");
            let Ok(seq) = log.write(entry) else {
                failures += 1;
                assert_eq!(log.write(entry).unwrap_err().kind(), ErrorKind::Io);
                assert_eq!(numbers(&log), acknowledged);
                log.resume().unwrap();
                let copy = copy_of(&disk, 1);
                assert_eq!(numbers(&open(&copy, 600).unwrap()), acknowledged);
                continue;
            };
            acknowledged.push(seq.get());
        }
        disk.stop_failing();
        disk.cut_power();
        assert_eq!(
            numbers(&open(&disk, 600).unwrap()),
            acknowledged,
            "{call} {fault:?}"
        );
    }
    assert!(failures > 200);
}

#[test]
fn a_failure_fails_the_writes_that_wait_behind_it() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, 1).unwrap();
    let commits = [(); 3].map(|()| log.submit(&[NewEntry::put(b"k", b"v")]).unwrap());
    disk.fail_call(disk.calls(), Fault::Before);
    assert!(commits[0].wait().is_err());
    log.resume().unwrap();
    assert!(commits.iter().all(|commit| commit.wait().is_err()));
    assert_eq!(
        log.next_seq(),
        Seq::new(4),
        "their numbers are not assigned again"
    );
    log.write_entry(Seq::FIRST, NewEntry::put(b"k", b"again"))
        .unwrap();
    assert_eq!(log.write(NewEntry::put(b"k", b"v")).unwrap(), Seq::new(4));
}

#[test]
fn what_opening_finds_after_a_failed_sync_is_made_durable() {
    for seed in 0..20 {
        let disk = FaultyFileSystem::new(seed);
        let log = open(&disk, LARGE).unwrap();
        fill(&log, 1, 10);
        disk.fail_call(disk.calls() + 1, Fault::Before);
        log.write(NewEntry::put(b"k", b"v")).unwrap_err();
        disk.kill_process();
        let log = open(&disk, LARGE).unwrap();
        fill(&log, 1, 10);
        disk.cut_power();
        assert_eq!(numbers(&open(&disk, LARGE).unwrap()), [1, 2, 3]);
    }
}

#[test]
fn a_full_disk_refuses_writes_and_keeps_reads_until_there_is_room() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, LARGE).unwrap();
    disk.set_capacity(Some(20_000));
    let entry = NewEntry::append(b"k", &[1; 100]);
    let error = (0..).find_map(|_| log.write(entry).err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::DiskFull);
    assert!(log.size() > 19_700, "failing to write ahead is no error");
    assert_eq!(
        log.submit(&[entry]).unwrap_err().kind(),
        ErrorKind::DiskFull
    );
    let acknowledged = numbers(&log);

    disk.set_capacity(Some(21_000));
    log.resume().unwrap();
    let next = log.write(entry).unwrap().get();
    disk.cut_power();
    assert_eq!(
        numbers(&open(&disk, LARGE).unwrap()),
        [acknowledged, vec![next]].concat()
    );
}

#[test]
fn a_log_opens_and_closes_on_a_full_disk_even_with_a_torn_tail() {
    for closed in [true, false] {
        let disk = filled_disk(200, 10, closed);
        edit_file(&disk, files(&disk, ".seg").last().unwrap(), |bytes| {
            bytes.extend([1; 10])
        });
        disk.set_capacity(Some(0));
        let log = open(&disk, 200).unwrap();
        assert_eq!(log.torn_tail().unwrap().kept_in, None);
        assert_eq!(numbers(&log).len(), 10);
        log.close().unwrap();
    }
}

#[test]
fn compaction_frees_dead_segments_on_a_disk_with_no_room_at_all() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, 10_000).unwrap();
    fill(&log, 1, 3000);
    for _ in 0..100 {
        log.write(NewEntry::append(b"batch", &[1; 1000])).unwrap();
    }
    log.write(NewEntry::delete(b"batch")).unwrap();
    disk.set_capacity(Some(disk.used_bytes()));
    log.write(NewEntry::put(b"k", &[1; 9000])).unwrap_err();

    log.compact(&dropping_deletes(
        Compaction::default().include_active(true),
    ))
    .unwrap();
    assert!(disk.used_bytes() < 20_000);
    log.resume().unwrap();
    fill(&log, 1, 9000);
    assert_eq!(map_of(&read_all(&log).unwrap()).len(), 2);
}

#[test]
fn an_entry_that_could_not_be_synced_supersedes_nothing() {
    for seed in 0..20 {
        let disk = FaultyFileSystem::new(seed);
        let options = simulated(&disk, 1).sync(SyncMode::Manual);
        let log = SegmentedLog::open_with(DIR, options).unwrap();
        log.write(NewEntry::put(b"k", b"synced")).unwrap();
        log.write(NewEntry::put(b"k", b"unsynced")).unwrap();
        disk.fail_call(disk.calls(), Fault::Before);
        log.sync().unwrap_err();
        log.compact(&Compaction::full()).unwrap();
        disk.cut_power();
        assert_eq!(numbers(&open(&disk, 1).unwrap())[0], 1);
    }
}
