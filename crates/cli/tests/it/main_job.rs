//! Push, persist, and read any range back.

use std::{fs, io::Read};

use crate::support::{Sandbox, sample};

/// Pushes the sample so that its last 10 records stay in the buffer, and checks all that comes back.
/// `fetch` gives the bytes of the object at an address.
pub fn check_main_job(sandbox: &Sandbox, codec: &str, fetch: impl Fn(&str) -> Vec<u8>) {
    let sample = sample();
    let records: Vec<_> = sample.split_inclusive('\n').collect();
    sandbox.write("first.jsonl", records[..90].concat());
    sandbox
        .run(&format!(
            "push quakes first.jsonl --codec {codec} --flush-bytes 16KiB"
        ))
        .ok();
    let pushed = sandbox.pipe("push quakes --no-flush --json", records[90..].concat());
    assert_eq!(pushed.ok(), "{\"offset\":90,\"count\":10}\n");
    let info = sandbox.info("quakes");
    assert_eq!(
        [&info["persisted"], &info["buffered"], &info["objects"]],
        [90, 10, 4]
    );

    assert_eq!(sandbox.run("read quakes").ok(), sample);
    let (inside_one, across_several, into_the_buffer, in_the_buffer) =
        (3..8, 10..80, 85..95, 92..100);
    for range in [inside_one, across_several, into_the_buffer, in_the_buffer] {
        let read = format!(
            "read quakes --offset {} --limit {}",
            range.start,
            range.len()
        );
        assert_eq!(sandbox.run(&read).ok(), records[range].concat(), "{read}");
    }

    let newest = sandbox.run("read quakes --since 1h --where type=Feature --desc --limit 15");
    assert!(
        newest
            .ok()
            .split_inclusive('\n')
            .rev()
            .eq(records[85..].iter().copied())
    );

    let mut decoded = String::new();
    for address in sandbox.run("info quakes --objects").ok().lines() {
        let (first, object) = (decoded.lines().count() + 1, fetch(address));
        let mut stock_decoder: Box<dyn Read> = match codec {
            "snappy" => Box::new(snap::read::FrameDecoder::new(&object[..])),
            _ => Box::new(zstd::Decoder::new(&object[..]).unwrap()),
        };
        stock_decoder.read_to_string(&mut decoded).unwrap();
        let key = format!("/quakes/{first:020}-{:020}", decoded.lines().count());
        assert!(address.ends_with(&key), "{address} should end in {key}");
    }
    assert_eq!(decoded, records[..90].concat());
    sandbox.run("verify").says(&["1 store with 4 objects"]).ok();
}

#[test]
fn records_come_back_from_a_directory_whole_and_in_ranges() {
    for codec in ["snappy", "zstd"] {
        let sandbox = Sandbox::new();
        check_main_job(&sandbox, codec, |address| {
            fs::read(sandbox.path(address)).unwrap()
        });
    }
}
