//! Torn writes, and power cuts at every step.

use bucketlog_seglog::{
    Bytes, Compaction, FaultyFileSystem, NewEntry, Result, Seq, Tail, TransactionLog,
};

use crate::support::*;

/// Three synced entries and then a batch of two frames, with the position at which that begins.
fn disk_with_last_batch() -> (FaultyFileSystem, usize) {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, LARGE).unwrap();
    fill(&log, 3, 20);
    let start = log.size() as usize;
    log.write_batch(&[
        NewEntry::put(b"a", &[1; 8200]),
        NewEntry::put(b"b", &[2; 30]),
    ])
    .unwrap();
    disk.kill_process();
    (disk, start)
}

fn assert_loses_only_the_last_batch(disk: &FaultyFileSystem, tear: impl FnOnce(&mut Vec<u8>)) {
    let disk = copy_of(disk, 1);
    edit_file(&disk, &files(&disk, ".seg")[0], tear);
    let log = open(&disk, LARGE).unwrap();
    assert_eq!(numbers(&log), [1, 2, 3]);
    fill(&log, 1, 5);
    disk.cut_power();
    assert_eq!(numbers(&open(&disk, LARGE).unwrap()), [1, 2, 3, 4]);
}

#[test]
fn a_last_write_that_is_cut_at_any_byte_costs_nothing_synced() {
    let (disk, start) = disk_with_last_batch();
    let end = read_file(&disk, &files(&disk, ".seg")[0]).len();
    // All bytes of the headers and the small entry; the middle of the large value is all alike.
    for cut in (start..end).filter(|&cut| cut < start + 100 || cut > end - 150 || cut % 97 == 0) {
        assert_loses_only_the_last_batch(&disk, |bytes| bytes.truncate(cut));
        assert_loses_only_the_last_batch(&disk, |bytes| {
            bytes.truncate(cut);
            bytes.resize(end + 1000, 0);
        });
    }
}

#[test]
fn a_last_write_that_lacks_any_sector_costs_nothing_synced() {
    let (disk, start) = disk_with_last_batch();
    for sector in 0..16 {
        let lost = start.max(sector * 512)..(sector + 1) * 512;
        assert_loses_only_the_last_batch(&disk, |bytes| bytes[lost].fill(0));
    }
}

#[test]
fn what_opening_cuts_off_is_reported_and_kept_aside() {
    let (disk, start) = disk_with_last_batch();
    let segment = &files(&disk, ".seg")[0];
    edit_file(&disk, segment, |bytes| bytes.truncate(start + 500));
    let torn_bytes = read_file(&disk, segment).split_off(start);
    let log = open(&disk, LARGE).unwrap();
    let torn = log.torn_tail().unwrap();
    assert_eq!((&torn.file, torn.bytes.start), (segment, start as u64));
    assert_eq!(read_file(&disk, torn.kept_in.as_ref().unwrap()), torn_bytes);
    drop(log);
    assert_eq!(open(&disk, LARGE).unwrap().torn_tail(), None);
}

#[test]
fn a_tail_leaves_the_same_files_as_a_value_in_one_piece() {
    let value = Bytes::from_iter((0..600_000_u32).map(|n| (n % 251) as u8));
    let files_after = |with_tails: bool| {
        let disk = FaultyFileSystem::new(1);
        let log = open(&disk, LARGE).unwrap();
        for (index, len) in [(0, 9000), (1, 50), (1, 8200), (2, value.len())] {
            let mut batch =
                [b"a", b"b", b"c"].map(|key| NewEntry::append(key, key).with_timestamp(1));
            let commit = if with_tails {
                batch[index].value = &value[..5];
                let parts = [value.slice(5..20), value.slice(20..len)];
                log.submit_with_tail(&batch, Tail::new(index, parts))
            } else {
                batch[index].value = &value[..len];
                log.submit(&batch)
            };
            commit.unwrap().wait().unwrap();
        }
        // This seals the segment, and so writes its index.
        log.compact(&Compaction::default().include_active(true))
            .unwrap();
        drop(log);
        let names = [".seg", ".idx"].map(|ending| files(&disk, ending)).concat();
        Vec::from_iter(names.iter().map(|name| read_file(&disk, name)))
    };
    assert!(files_after(true) == files_after(false));
}

#[test]
fn zeros_written_ahead_are_not_a_torn_tail() {
    let log = open(&filled_disk(LARGE, 50, false), LARGE).unwrap();
    assert_eq!((log.torn_tail(), numbers(&log).len()), (None, 50));
}

fn first_writes_of_segments_survive(seed: u64, ignore_syncs: bool) -> bool {
    let disk = FaultyFileSystem::new(seed);
    disk.ignore_syncs(ignore_syncs);
    (1..4).all(|count| {
        let log = open(&disk, 1).unwrap();
        fill(&log, 1, 10);
        disk.cut_power();
        let found = open(&disk, 1).and_then(|log| read_all(&log));
        found.is_ok_and(|entries| entries.len() == count)
    })
}

#[test]
fn a_new_segment_survives_a_power_cut_just_after_its_first_write() {
    assert!((0..100).all(|seed| first_writes_of_segments_survive(seed, false)));
}

#[test]
fn the_simulated_power_cut_catches_a_log_that_does_not_sync() {
    assert!(!(0..10).all(|seed| first_writes_of_segments_survive(seed, true)));
}

/// Cuts the power before each file call of `work` in turn, and hands what is left to `check`.
///
/// Half of the time the process is only killed there, and the cut comes after the next opening.
fn cut_at_every_step(
    base: &FaultyFileSystem,
    work: impl Fn(&dyn TransactionLog) -> Result<()>,
    check: impl Fn(&FaultyFileSystem),
) {
    for step in 0.. {
        let mut finished = true;
        for seed in 0..16 {
            let disk = copy_of(base, step * 16 + seed);
            let log = open(&disk, 4000).unwrap();
            let cut = disk.calls() + step;
            disk.kill_at_call(cut);
            finished &= work(&log).is_ok() && disk.calls() < cut;
            disk.stop_failing();
            disk.kill_process();
            let _reopened = (seed % 2 == 0).then(|| open(&disk, 4000).unwrap());
            disk.cut_power();
            check(&disk);
        }
        if finished {
            return assert!(step > 10, "the work did next to nothing");
        }
    }
}

#[test]
fn a_deleted_key_never_returns_wherever_compaction_is_cut_short() {
    let base = FaultyFileSystem::new(1);
    let log = open(&base, 4000).unwrap();
    let options = dropping_deletes(Compaction::full());
    log.write(NewEntry::put(b"k", b"v")).unwrap();
    fill(&log, 4, 1000);
    log.compact(&options).unwrap();
    fill(&log, 4, 1000);
    log.write(NewEntry::delete(b"k")).unwrap();
    drop(log);
    cut_at_every_step(
        &base,
        |log| log.compact(&options).map(drop),
        |disk| {
            let log = open(disk, 4000).unwrap();
            assert!(!map_of(&read_all(&log).unwrap()).contains_key(&b"k"[..]));
            log.compact(&options).unwrap();
            assert_eq!(
                (numbers(&log), log.next_seq()),
                (Vec::from_iter(2..=9), Seq::new(11))
            );
        },
    );
}

#[test]
fn a_merge_that_is_cut_short_repeats_no_entry_and_leaves_no_file() {
    cut_at_every_step(
        &filled_disk(1, 5, true),
        |log| log.compact(&Compaction::full()).map(drop),
        |disk| {
            let log = open(disk, 4000).unwrap();
            assert_eq!(numbers(&log), [1, 2, 3, 4, 5]);
            assert_eq!(files(disk, ".seg").len(), log.segment_count());
        },
    );
}

#[test]
fn the_next_number_does_not_fall_when_the_newest_entry_is_dropped() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, LARGE).unwrap();
    log.write_entry(Seq::new(40), NewEntry::delete(b"k"))
        .unwrap();
    log.compact(&dropping_deletes(Compaction::full())).unwrap();
    disk.cut_power();
    let log = open(&disk, LARGE).unwrap();
    assert_eq!((numbers(&log), log.next_seq()), (vec![], Seq::new(41)));
    assert_eq!(log.horizon().unwrap().through, Seq::new(40));
}

#[test]
fn a_tail_that_a_killed_opening_cut_off_does_not_come_back_in_a_sealed_segment() {
    let closed = filled_disk(LARGE, 3, true);
    edit_file(&closed, &files(&closed, ".seg")[0], |bytes| {
        bytes.extend([0; 100])
    });
    let whole = copy_of(&closed, 0);
    let before = whole.calls();
    let _opened = open(&whole, LARGE).unwrap();
    for seed in 0..8 {
        for call in before..whole.calls() {
            let disk = copy_of(&closed, seed);
            disk.kill_at_call(call);
            drop(open(&disk, LARGE));
            let log = open(&disk, LARGE).unwrap();
            log.compact(&Compaction::default().include_active(true))
                .unwrap();
            disk.cut_power();
            assert_eq!(numbers(&open(&disk, LARGE).unwrap()), [1, 2, 3]);
        }
    }
}
