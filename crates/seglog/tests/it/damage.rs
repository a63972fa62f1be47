//! Damage is reported with its place, and changes nothing.

use std::path::Path;

use bucketlog_seglog::{Error, ErrorKind, FaultyFileSystem, Seq, TransactionLog};

use crate::support::*;

/// The error from opening and reading a copy of `disk` that `spoil` has been at.
fn error_after(disk: &FaultyFileSystem, spoil: impl FnOnce(&FaultyFileSystem)) -> Error {
    let disk = copy_of(disk, 1);
    spoil(&disk);
    let before = contents(&disk);
    let error = open(&disk, 200).and_then(|log| read_all(&log)).unwrap_err();
    assert_eq!(contents(&disk), before, "{error}");
    error
}

fn assert_names(error: &Error, file: &Path) {
    assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    assert!(
        error.to_string().contains(file.to_str().unwrap()),
        "{error}"
    );
}

fn assert_flip_is_found(disk: &FaultyFileSystem, file: &Path, at: usize) {
    let error = error_after(disk, |disk| {
        edit_file(disk, file, |bytes| bytes[at] ^= 0x40)
    });
    assert_names(&error, file);
    let message = error.to_string();
    let position = message
        .split("at byte ")
        .nth(1)
        .unwrap()
        .split(':')
        .next()
        .unwrap();
    assert!(
        at - position.parse::<usize>().unwrap() < 100,
        "byte {at}: {message}"
    );
}

#[test]
fn any_flipped_byte_of_a_closed_log_is_an_error_with_file_and_position() {
    let disk = filled_disk(200, 10, true);
    for file in [files(&disk, ".seg"), files(&disk, "MANIFEST")].concat() {
        (0..read_file(&disk, &file).len()).for_each(|at| assert_flip_is_found(&disk, &file, at));
    }
}

#[test]
fn after_a_crash_any_flipped_byte_before_the_last_write_is_an_error() {
    let disk = FaultyFileSystem::new(1);
    let log = open(&disk, LARGE).unwrap();
    fill(&log, 10, 20);
    let last_write = log.size() as usize;
    fill(&log, 1, 20);
    disk.kill_process();
    (0..last_write).for_each(|at| assert_flip_is_found(&disk, &files(&disk, ".seg")[0], at));
}

#[test]
fn a_segment_that_is_cut_anywhere_or_missing_is_an_error() {
    let disk = filled_disk(200, 10, true);
    for file in files(&disk, ".seg") {
        for len in 0..read_file(&disk, &file).len() {
            let error = error_after(&disk, |disk| {
                edit_file(disk, &file, |bytes| bytes.truncate(len))
            });
            assert_names(&error, &file);
        }
        assert_names(
            &error_after(&disk, |disk| disk.mount().remove(&file).unwrap()),
            &file,
        );
    }
}

#[test]
fn a_frame_is_not_accepted_at_another_place() {
    let disk = filled_disk(200, 9, true);
    let segments = files(&disk, ".seg");
    let (first, other) = (&segments[0], read_file(&disk, &segments[1]));
    let from_another_segment = |bytes: &mut Vec<u8>| bytes[32..].copy_from_slice(&other[32..]);
    assert_names(
        &error_after(&disk, |disk| edit_file(disk, first, from_another_segment)),
        first,
    );
    let swapped = |bytes: &mut Vec<u8>| bytes[32..].rotate_left((other.len() - 32) / 4);
    assert_names(
        &error_after(&disk, |disk| edit_file(disk, first, swapped)),
        first,
    );
}

#[test]
fn a_manifest_that_is_missing_or_older_is_an_error_and_costs_no_segment() {
    let disk = filled_disk(200, 3, true);
    let manifest = &files(&disk, "MANIFEST")[0];
    let older = read_file(&disk, manifest);
    fill(&open(&disk, 200).unwrap(), 10, 20);
    assert_names(
        &error_after(&disk, |disk| disk.mount().remove(manifest).unwrap()),
        manifest,
    );
    assert_names(
        &error_after(&disk, |disk| write_file(disk, manifest, &older)),
        manifest,
    );
}

#[test]
fn a_damaged_length_is_not_believed() {
    let disk = FaultyFileSystem::new(1);
    fill(&open(&disk, 1 << 20).unwrap(), 300, 4000);
    let segment = &files(&disk, ".seg")[0];
    for length in [900_000, u32::MAX] {
        edit_file(&disk, segment, |bytes| {
            bytes[36..40].copy_from_slice(&length.to_le_bytes())
        });
        let log = open(&disk, 1 << 20).unwrap();
        let before = disk.bytes_read();
        assert_names(&log.get(Seq::FIRST).unwrap_err(), segment);
        assert!(disk.bytes_read() - before < 32 << 10);
    }
}

#[test]
fn an_unknown_format_version_is_refused_by_name() {
    let disk = filled_disk(200, 10, true);
    for ending in ["MANIFEST", ".seg", ".idx"] {
        let (disk, file) = (copy_of(&disk, 1), &files(&disk, ending)[0]);
        edit_file(&disk, file, |bytes| {
            bytes[8] = 9;
            let checksum = crc32fast::hash(&bytes[..12]);
            bytes[12..16].copy_from_slice(&checksum.to_le_bytes());
        });
        let error = open(&disk, 200)
            .and_then(|log| log.get(Seq::new(2)))
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnknownFormat);
        assert!(
            error
                .to_string()
                .contains(&format!("{} has format version 9", file.display()))
        );
    }
}
