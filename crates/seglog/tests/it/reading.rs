//! What a read costs, and the indexes that keep it low.

use std::ops::ControlFlow;

use bucketlog_seglog::{FaultyFileSystem, NewEntry, Seq, TransactionLog};

use crate::support::*;

const SEGMENT: u64 = 1 << 20;

/// 20,000 entries, each of which has its number at the start of its 200 bytes.
fn long_log() -> FaultyFileSystem {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, SEGMENT).unwrap();
    for seq in 1..=20_000_u64 {
        let value = [&seq.to_le_bytes()[..], &[0; 192]].concat();
        drop(log.submit(&[NewEntry::append(b"k", &value)]).unwrap());
    }
    disk
}

#[test]
fn opening_reads_no_sealed_segment_and_a_read_costs_the_same_anywhere() {
    let disk = long_log();
    let active = read_file(&disk, files(&disk, ".seg").last().unwrap()).len() as u64;
    let before = disk.bytes_read();
    let log = open(&disk, SEGMENT).unwrap();
    assert!(log.segment_count() > 4 && disk.bytes_read() - before < active + 1000);
    for seq in (1..=20_000).step_by(333) {
        let before = disk.bytes_read();
        assert_eq!(
            log.get(Seq::new(seq)).unwrap().unwrap().value[..8],
            seq.to_le_bytes()
        );
        assert!(disk.bytes_read() - before < 32 << 10);
    }
}

#[test]
fn chosen_entries_are_found_without_reading_anything_twice_or_what_lies_far_between() {
    let disk = long_log();
    let log = open(&disk, SEGMENT).unwrap();
    for (step, share) in [(1, 1.01), (7, 1.01), (71, 1.01), (2000, 0.06)] {
        let wanted: Vec<_> = (1..=20_000).step_by(step).map(Seq::new).collect();
        let (mut found, before) = (Vec::new(), disk.bytes_read());
        let read = log.scan_each(&wanted, &mut |entry| {
            assert_eq!(entry.value[..8], entry.seq.get().to_le_bytes());
            found.push(entry.seq);
            ControlFlow::Continue(())
        });
        read.unwrap();
        assert_eq!(found, wanted);
        assert!(
            ((disk.bytes_read() - before) as f64) < share * log.size() as f64,
            "{step}"
        );
    }
}

#[test]
fn an_index_that_is_missing_stale_or_damaged_is_rebuilt() {
    let disk = long_log();
    let (indexes, before) = (files(&disk, ".idx"), contents(&disk));
    disk.mount().remove(&indexes[0]).unwrap();
    write_file(&disk, &indexes[1], &before[&indexes[2]]);
    edit_file(&disk, &indexes[2], |bytes| bytes[50] ^= 1);
    edit_file(&disk, &indexes[3], |bytes| bytes[16..20].fill(0xff));
    let log = open(&disk, SEGMENT).unwrap();
    for seq in (1..=20_000).step_by(1000) {
        assert_eq!(
            log.get(Seq::new(seq)).unwrap().unwrap().value[..8],
            seq.to_le_bytes()
        );
    }
    assert!(contents(&disk) == before);
}

#[test]
fn opening_and_closing_a_closed_log_writes_nothing() {
    let disk = filled_disk(200, 10, true);
    let before = contents(&disk);
    disk.set_capacity(Some(0));
    let log = open(&disk, 200).unwrap();
    let calls = disk.calls();
    log.close().unwrap();
    assert_eq!(disk.calls(), calls);
    assert_eq!(contents(&disk), before);
}

#[test]
fn dropping_a_prefix_frees_its_segments_and_lasts() {
    let disk = long_log();
    let log = open(&disk, SEGMENT).unwrap();
    log.drop_before(Seq::new(15_000)).unwrap();
    assert!(disk.used_bytes() < 3 * SEGMENT);
    disk.cut_power();
    assert_eq!(
        numbers(&open(&disk, SEGMENT).unwrap()),
        Vec::from_iter(15_000..=20_000)
    );
}
