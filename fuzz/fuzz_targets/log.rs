//! The log's frames, segment headers, indexes and manifest: each alone, and in a damaged directory.

#![no_main]

use std::{ops::ControlFlow, path::Path};

use bucketlog_seglog::{
    Access, Compaction, FaultyFileSystem, NewEntry, Options, SegmentedLog, Seq, TransactionLog,
    fuzz,
};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, u16, u8, &[u8])| {
    let (decoder, file, at, removed, bytes) = input;
    match decoder % 5 {
        0 => fuzz::frame(bytes),
        1 => fuzz::segment_header(bytes),
        2 => fuzz::index(bytes),
        3 => fuzz::manifest(bytes),
        _ => open_damaged(file, (at, removed, bytes)),
    }
});

const DIR: &str = "/log";

fn open_damaged(file: u8, edit: (u16, u8, &[u8])) {
    let disk = FaultyFileSystem::new(0);
    let options = || {
        let options = Options::default().file_system(disk.mount());
        options
            .background_threads(false)
            .segment_bytes(200)
            .clock(|| 0)
    };
    let log = SegmentedLog::open_with(DIR, options()).unwrap();
    for number in 1..=6 {
        log.write(NewEntry::put(&[number % 4], &[number; 40]))
            .unwrap();
    }
    disk.kill_process();

    let mount = disk.mount();
    let names = mount.list(DIR.as_ref()).unwrap();
    let path = Path::new(DIR).join(&names[usize::from(file) % names.len()]);
    let file = mount.open(&path, Access::Write).unwrap();
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(&mut bytes, 0).unwrap();
    bucketlog_fuzz::edit(&mut bytes, edit);
    file.set_size(0).unwrap();
    file.write_at(&bytes, 0).unwrap();

    if let Ok(log) = SegmentedLog::open_with(DIR, options()) {
        let scanned = log.scan(Seq::new(1)..=Seq::MAX, &mut |entry| {
            let is_as_written = entry.value == [entry.seq.get() as u8; 40];
            assert!(is_as_written, "damage was returned as data");
            ControlFlow::Continue(())
        });
        scanned.and_then(|()| log.compact(&Compaction::full())).ok();
    }
    disk.kill_process();
    SegmentedLog::repair(DIR, options()).ok();
}
