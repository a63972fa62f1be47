//! The record checker against serde_json, the file reader against the parser of whole bodies, and
//! the exporter on whatever they let through.

#![no_main]

use std::io::Read;

use bucketlog::{Records, Result};
use bucketlog_formats::{ExportOptions, Flatten, Format, ReadOptions, Reader};
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &[u8])| {
    let (step, mode, bytes) = input;
    match Records::parse(bytes) {
        Ok(records) => check(&records),
        Err(_) => {
            let object = serde_json::from_slice::<Map<String, Value>>(bytes);
            assert!(object.is_err(), "a JSON object was refused");
        }
    }

    let source = || Trickle(bytes, usize::from(step) + 1);
    let options = ReadOptions::new().piece_bytes(usize::from(mode) + 1);
    let pieces: Result<Vec<_>> = Reader::new(source(), &options).collect();
    let lines = pieces.map(|pieces| Vec::from_iter(pieces.iter().flat_map(|p| p.lines().clone())));
    if let Ok(whole) = bucketlog_formats::parse(bytes) {
        assert_eq!(lines.as_deref(), Ok(&whole.lines()[..]));
        export(&whole).ok();
    } else {
        assert!(lines.is_err(), "only the reader took it");
    }

    let lenient = options
        .skip_invalid(mode % 2 == 0)
        .keep_invalid(mode % 4 == 1)
        .text_lines(mode % 3 == 0);
    let lenient = if mode % 5 < 2 {
        lenient.unwind("a")
    } else {
        lenient
    };
    (Reader::new(source(), &lenient).map_while(Result::ok)).for_each(|piece| check(&piece));
});

/// Each line is a JSON object, and checking the lines again changes nothing.
fn check(records: &Records) {
    let lines = str::from_utf8(records.lines()).expect("records are UTF-8");
    assert_eq!(lines.split_terminator('\n').count() as u64, records.count());
    for line in lines.split_terminator('\n') {
        assert!(line.starts_with('{') && serde_json::from_str::<IgnoredAny>(line).is_ok());
    }
    assert_eq!(Records::parse(lines).unwrap().lines(), records.lines());
}

fn export(records: &Records) -> Result<(), Box<dyn std::error::Error>> {
    let mut plan = ExportOptions::new(Format::Csv)
        .flatten(Flatten::All)
        .plan()?;
    plan.survey(records.lines())?;
    let mut exporter = plan.start(Vec::new())?;
    Ok(exporter.write(records.lines())?)
}

/// Gives at most so many bytes at a time, as a pipe does.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let most = buffer.len().min(self.1);
        self.0.read(&mut buffer[..most])
    }
}
