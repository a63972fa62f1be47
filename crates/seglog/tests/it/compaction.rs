//! What compaction reads, writes and leaves alone.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use bucketlog_seglog::{
    Compaction, ErrorKind, FaultyFileSystem, NewEntry, Options, SegmentedLog, Seq, TransactionLog,
};

use crate::support::*;

#[test]
fn a_million_updates_of_a_thousand_keys_compact_while_a_writer_and_a_reader_run() {
    const KEYS: u32 = 1000;
    let dir = tempfile::tempdir().unwrap();
    let log = SegmentedLog::open_with(&dir, Options::default().segment_bytes(1 << 20)).unwrap();
    let keys: Vec<_> = (0..KEYS).map(u32::to_be_bytes).collect();
    let write_round = |round: u64| {
        let value = round.to_be_bytes().repeat(4);
        log.write_batch(&Vec::from_iter(
            keys.iter().map(|key| NewEntry::put(key, &value)),
        ))
        .unwrap();
    };
    // Every read must find each key, and all of them from the same round.
    let latest_round = || {
        let mut rounds = vec![0; KEYS as usize];
        let read = log.for_each(|entry| {
            let key = u32::from_be_bytes(entry.key.try_into().unwrap());
            rounds[key as usize] = u64::from_be_bytes(entry.value[..8].try_into().unwrap());
        });
        read.unwrap();
        assert!(rounds.iter().all(|&round| round == rounds[0] && round > 0));
        rounds[0]
    };
    let options = Compaction::default().include_active(true);
    write_round(1);
    thread::scope(|scope| {
        let writer = scope.spawn(|| (2..=1000).for_each(write_round));
        let reader = scope.spawn(|| {
            let mut seen = 0;
            while seen < 1000
                && log
                    .wait_for(Seq::new(seen * 1000 + 1), Duration::from_secs(120))
                    .unwrap()
            {
                let before = std::mem::replace(&mut seen, latest_round());
                assert!(seen > before);
            }
        });
        let mut dropped = 0;
        while !writer.is_finished() || !reader.is_finished() {
            dropped += log.compact(&options).unwrap().entries_dropped;
            thread::sleep(Duration::from_millis(50));
        }
        assert!(dropped > 0);
    });
    log.compact(&options).unwrap();
    assert_eq!(latest_round(), 1000);
    let files = dir.path().read_dir().unwrap();
    let on_disk: u64 = files
        .map(|file| file.unwrap().metadata().unwrap().len())
        .sum();
    let live = u64::from(KEYS) * (4 + 32);
    assert!(
        log.size() <= on_disk && on_disk <= 2 * live,
        "{on_disk} bytes for {live}"
    );
}

/// A busy key's 4 MB, with a few entries of a quiet key among them.
fn busy_and_quiet(disk: &FaultyFileSystem) -> SegmentedLog {
    let log = open(disk, 1 << 20).unwrap();
    for n in 0..4000 {
        let key: &[u8] = if n == 1100 || n == 1900 {
            b"quiet"
        } else {
            b"busy"
        };
        drop(log.submit(&[NewEntry::append(key, &[1; 1000])]).unwrap());
    }
    log.sync().unwrap();
    log
}

#[test]
fn dead_segments_go_unread_and_a_few_live_entries_are_copied_cheaply() {
    let disk = FaultyFileSystem::new(1);
    let log = busy_and_quiet(&disk);
    log.write(NewEntry::delete(b"busy")).unwrap();
    let before = disk.bytes_read();
    let report = log
        .compact(&dropping_deletes(
            Compaction::default().include_active(true),
        ))
        .unwrap();
    assert!(disk.bytes_read() - before < 64 << 10);
    assert_eq!((report.segments_removed, report.segments_rewritten), (3, 1));
    assert_eq!((report.entries_dropped, report.deletes_dropped), (3999, 1));
    assert_eq!(numbers(&log), [1101, 1901]);
    assert!(disk.used_bytes() < 2500);
}

#[test]
fn a_delete_in_the_active_segment_frees_sealed_ones() {
    let disk = FaultyFileSystem::new(1);
    let log = busy_and_quiet(&disk);
    log.compact(&Compaction::default()).unwrap();
    log.write(NewEntry::delete(b"busy")).unwrap();
    log.compact(&Compaction::default()).unwrap();
    assert_eq!(log.segment_count(), 2);
}

#[test]
fn with_nothing_to_gain_it_reads_little_and_then_nothing() {
    let disk = FaultyFileSystem::new(1);
    let log = busy_and_quiet(&disk);
    let before = disk.bytes_read();
    assert_eq!(
        log.compact(&Compaction::default()).unwrap().entries_dropped,
        0
    );
    assert!(disk.bytes_read() - before < 1000);
    log.write(NewEntry::append(b"busy", b"more")).unwrap();
    let calls = disk.calls();
    log.compact(&Compaction::default()).unwrap();
    assert_eq!(disk.calls(), calls);
}

#[test]
fn a_segment_with_little_to_gain_stays_and_so_does_the_delete_that_hides_its_entries() {
    for memory_limit in [0, 1 << 20] {
        let log = busy_and_quiet(&FaultyFileSystem::new(1));
        log.compact(&Compaction::full()).unwrap();
        log.write(NewEntry::delete(b"quiet")).unwrap();
        let options = Compaction::default()
            .include_active(true)
            .memory_limit(memory_limit);
        let options = dropping_deletes(options);
        assert_eq!(log.compact(&options).unwrap().entries_dropped, 0);
        assert_eq!(
            log.compact(&options.min_gain_percent(0))
                .unwrap()
                .entries_dropped,
            3
        );
    }
}

#[test]
fn small_neighbours_are_merged_but_a_crumb_does_not_move_a_larger_one() {
    let log = open(&filled_disk(1, 20, true), 1 << 20).unwrap();
    let options = Compaction::default().include_active(true);
    assert_eq!(log.compact(&options).unwrap().segments_rewritten, 20);
    assert_eq!((log.segment_count(), numbers(&log).len()), (1, 20));
    fill(&log, 1, 200_000);
    log.compact(&options).unwrap();
    fill(&log, 1, 10);
    assert_eq!(log.compact(&options).unwrap().segments_rewritten, 0);
}

#[test]
fn more_keys_than_a_summary_or_the_memory_limit_holds_compact_alike() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, 400_000).unwrap();
    let keys: Vec<_> = (0..50_000_u32).map(u32::to_be_bytes).collect();
    log.write_batch(&Vec::from_iter(
        keys.iter().map(|key| NewEntry::put(key, b"old")),
    ))
    .unwrap();
    log.write_batch(&Vec::from_iter(
        keys.iter().step_by(2).map(|key| NewEntry::delete(key)),
    ))
    .unwrap();
    log.write_batch(&Vec::from_iter(
        keys.iter().step_by(3).map(|key| NewEntry::put(key, b"new")),
    ))
    .unwrap();
    let before = read_all(&log).unwrap();
    log.compact(&dropping_deletes(Compaction::full()).memory_limit(2 << 20))
        .unwrap();
    let after = read_all(&log).unwrap();
    assert!(map_of(&after) == map_of(&before));
    assert_eq!(after.len(), map_of(&after).len());
}

#[test]
fn a_delete_expires_as_the_clock_moves() {
    let now = Arc::new(AtomicU64::new(0));
    let clock = Arc::clone(&now);
    let options = simulated(&FaultyFileSystem::new(1), LARGE).clock(move || clock.load(Relaxed));
    let log = SegmentedLog::open_with(DIR, options).unwrap();
    log.write(NewEntry::delete(b"k")).unwrap();
    let options = Compaction::full().drop_deletes_older_than(Duration::from_secs(10));
    let mut dropped = BTreeMap::new();
    for time in [0, 9_999, 10_000] {
        now.store(time, Relaxed);
        dropped.insert(time, log.compact(&options).unwrap().deletes_dropped);
    }
    assert_eq!(dropped, [(0, 0), (9_999, 0), (10_000, 1)].into());
}

#[test]
fn an_open_reader_keeps_its_files_until_it_has_passed_them() {
    let disk = filled_disk(1, 40, true);
    let log = open(&disk, LARGE).unwrap();
    let mut cursor = log.entries(Seq::ALL).unwrap();
    log.drop_before(Seq::MAX).unwrap();
    for seq in 1..=40 {
        assert_eq!(cursor.next_entry().unwrap().unwrap().seq, Seq::new(seq));
        assert_eq!(files(&disk, ".seg").len() as u64, 41 - seq);
    }
    drop(cursor);
    assert_eq!(files(&disk, "").len(), 1);
}

#[test]
fn compaction_runs_on_a_schedule_and_closing_stops_it() {
    let options = simulated(&FaultyFileSystem::new(1), 200).background_threads(true);
    let options = options.compact_every(Duration::from_millis(1), Compaction::full());
    let log = SegmentedLog::open_with(DIR, options).unwrap();
    for _ in 0..50 {
        log.write(NewEntry::put(b"k", b"v")).unwrap();
    }
    eventually(|| numbers(&log) == [50]);
    eventually(|| {
        log.last_scheduled_compaction()
            .is_some_and(|outcome| outcome.is_ok())
    });

    let started = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while log.write(NewEntry::put(b"k", b"v")).is_ok() {
                started.store(true, Relaxed);
            }
        });
        eventually(|| started.load(Relaxed));
        log.close().unwrap();
    });
}

#[test]
fn damage_stops_a_copy_and_is_reported_while_dead_segments_still_go() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, 1000).unwrap();
    log.write(NewEntry::put(b"live", b"v")).unwrap();
    for _ in 0..10 {
        log.write(NewEntry::put(b"k", &[1; 1000])).unwrap();
    }
    edit_file(&disk, &files(&disk, ".seg")[0], |bytes| bytes[60] ^= 1);
    let error = log.compact(&Compaction::default()).unwrap_err();
    assert_eq!((error.kind(), log.segment_count()), (ErrorKind::Damaged, 2));
}
