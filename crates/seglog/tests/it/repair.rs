//! Verifying, and repairing.

use bucketlog_seglog::{
    Compaction, FaultyFileSystem, Inspection, NewEntry, SegmentedLog, Seq, TransactionLog,
};

use crate::support::*;

fn verify(disk: &FaultyFileSystem) -> Inspection {
    let before = contents(disk);
    let inspection = SegmentedLog::verify(DIR, simulated(disk, 200)).unwrap();
    assert_eq!(contents(disk), before);
    inspection
}

/// Repairs the log, checks that exactly what `verify` named of `1..=count` is gone, and returns that.
fn repair(disk: &FaultyFileSystem, count: u64) -> Vec<u64> {
    let (planned, before) = (verify(disk), contents(disk));
    assert!(!planned.damage.is_empty());
    let repaired = SegmentedLog::repair(DIR, simulated(disk, 200)).unwrap();
    disk.cut_power();
    for copy in &repaired.kept_aside {
        assert!(before.values().any(|bytes| *bytes == read_file(disk, copy)));
    }
    assert!(verify(disk).damage.is_empty());
    let is_named = |&seq: &u64| {
        let mut named = planned.damage.iter().flat_map(|damage| &damage.seqs);
        named.any(|seqs| seqs.contains(&Seq::new(seq)))
    };
    let (lost, kept): (Vec<_>, Vec<_>) = (1..=count).partition(is_named);
    let log = open(disk, 200).unwrap();
    assert_eq!(numbers(&log), kept);
    assert_eq!(
        log.write(NewEntry::put(b"k", b"v")).unwrap(),
        Seq::new(count + 1)
    );
    lost
}

#[test]
fn a_sound_log_verifies_and_repair_leaves_it_alone() {
    let disk = filled_disk(200, 10, false);
    edit_file(&disk, files(&disk, ".seg").last().unwrap(), |bytes| {
        bytes.push(1)
    });
    let (found, before) = (verify(&disk), contents(&disk));
    assert!(found.entries == 10 && found.damage.is_empty() && found.torn_tail.is_some());
    SegmentedLog::repair(DIR, simulated(&disk, 200)).unwrap();
    assert_eq!(contents(&disk), before);
}

#[test]
fn any_flipped_byte_costs_at_most_its_own_entry() {
    let base = filled_disk(200, 10, true);
    for file in [files(&base, ".seg"), files(&base, "MANIFEST")].concat() {
        for at in 0..read_file(&base, &file).len() {
            let disk = copy_of(&base, at as u64);
            edit_file(&disk, &file, |bytes| bytes[at] ^= 1);
            let is_in_entry = at >= 32 && !file.ends_with("MANIFEST");
            assert_eq!(
                repair(&disk, 10).len(),
                usize::from(is_in_entry),
                "{file:?} {at}"
            );
            assert_eq!(files(&disk, ".damaged").len(), 1);
        }
    }
}

#[test]
fn a_batch_is_given_up_whole() {
    let base = FaultyFileSystem::new(1);
    let log = open(&base, LARGE).unwrap();
    fill(&log, 1, 10);
    log.write_batch(&[NewEntry::append(b"k", &[1; 9000]); 3])
        .unwrap();
    fill(&log, 1, 10);
    drop(log);
    for at in [5000, 14_000, 23_000] {
        let disk = copy_of(&base, 1);
        edit_file(&disk, &files(&disk, ".seg")[0], |bytes| bytes[at] ^= 1);
        assert!(
            verify(&disk).damage[0]
                .to_string()
                .ends_with("with entries 2 to 4")
        );
        assert_eq!(repair(&disk, 5), [2, 3, 4]);
    }
}

#[test]
fn segments_that_are_missing_cut_or_grown_are_repaired() {
    let disk = filled_disk(200, 14, true);
    let segments = files(&disk, ".seg");
    disk.mount().remove(&segments[0]).unwrap();
    edit_file(&disk, &segments[1], |bytes| {
        bytes.truncate(32 + (bytes.len() - 32) / 2)
    });
    edit_file(&disk, &segments[2], |bytes| bytes.push(0));
    edit_file(&disk, &segments[3], Vec::clear);
    assert_eq!(repair(&disk, 14), [1, 2, 3, 4, 7, 8, 13, 14]);
}

#[test]
fn a_lost_manifest_is_rebuilt_and_an_interrupted_merge_repeats_nothing() {
    let disk = filled_disk(1, 6, true);
    let sources = contents(&disk);
    let log = open(&disk, LARGE).unwrap();
    log.compact(&Compaction::full()).unwrap();
    fill(&log, 20, 10);
    disk.kill_process();
    sources
        .iter()
        .skip(3)
        .for_each(|(path, bytes)| write_file(&disk, path, bytes));
    let with_older_manifest = copy_of(&disk, 1);
    disk.mount().remove(&files(&disk, "MANIFEST")[0]).unwrap();
    assert_eq!(repair(&disk, 26), []);
    assert_eq!(repair(&with_older_manifest, 26), []);
}

#[test]
fn a_repair_that_is_cut_short_can_be_run_again() {
    let base = filled_disk(200, 10, true);
    edit_file(&base, &files(&base, ".seg")[1], |bytes| bytes[60] ^= 1);
    for step in 0..80 {
        let disk = copy_of(&base, step);
        disk.kill_at_call(disk.calls() + step);
        drop(SegmentedLog::repair(DIR, simulated(&disk, 200)));
        disk.stop_failing();
        disk.cut_power();
        SegmentedLog::repair(DIR, simulated(&disk, 200)).unwrap();
        assert_eq!(
            numbers(&open(&disk, 200).unwrap()),
            [1, 2, 3, 4, 6, 7, 8, 9, 10]
        );
        assert!(!files(&disk, ".damaged").is_empty());
    }
}
