use std::{
    io::{self, Read, Write},
    sync::mpsc,
};

use bucketlog_formats::{ReadOptions, Reader};

use crate::support::{assert_says, text};

/// Stands for a pipe that has no more for now.
struct Stalled;

impl Read for Stalled {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        panic!("this read would block");
    }
}

/// Says when the reader has come this far.
struct Signal(mpsc::Sender<()>);

impl Read for Signal {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.send(()).map(|()| 0).map_err(io::Error::other)
    }
}

#[test]
fn a_record_is_yielded_before_the_next_read() {
    let long = format!("{{\"a\":\"{}", "x".repeat(5000));
    let json = ReadOptions::new().skip_invalid(true);
    for (first, second, options) in [
        ("{", "}", &json),
        ("[{}", "", &json),
        (&long, "\"}", &json),
        (&long, "\n{}", &json),
        (&long, "\"\n{}", &json),
        ("\n", "", &ReadOptions::new().text_lines(true)),
    ] {
        let pipe = first.as_bytes().chain(second.as_bytes()).chain(Stalled);
        assert_eq!(
            Reader::new(pipe, options).next().unwrap().unwrap().count(),
            1
        );
    }
}

#[test]
fn reading_ahead_gives_each_line_of_a_slow_pipe_and_then_its_error() {
    let (pipe, mut writer) = io::pipe().unwrap();
    let reader = Reader::new(pipe, &ReadOptions::new()).named("standard input");
    let mut pieces = reader.read_ahead().unwrap();
    for line in ["{\"a\":1}\n", "{\"a\":2}\n"] {
        writer.write_all(line.as_bytes()).unwrap();
        assert_eq!(text(&pieces.next().unwrap().unwrap()), line);
    }
    writer.write_all(b"{}\nbad\n").unwrap();
    assert_eq!(text(&pieces.next().unwrap().unwrap()), "{}\n");
    assert_says(
        &pieces.next().unwrap().unwrap_err(),
        "standard input: line 4",
    );
    assert!(pieces.next().is_none());
    assert_eq!(pieces.tally().records, 3);
}

#[test]
fn reading_ahead_joins_what_arrived_while_the_caller_was_busy() {
    let (signal, arrived) = mpsc::channel();
    let pipe = b"{\"a\":1}\n"
        .chain(&b"{\"b\":2}\n"[..])
        .chain(Signal(signal));
    let mut pieces = Reader::new(pipe, &ReadOptions::new()).read_ahead().unwrap();
    arrived.recv().unwrap();
    let joined = pieces.next().unwrap().unwrap();
    assert_eq!(
        (text(&joined), joined.count()),
        ("{\"a\":1}\n{\"b\":2}\n", 2)
    );
    assert!(joined.fields().iter().eq(["a", "b"]));
    assert!(pieces.next().is_none());
}

#[test]
fn reading_ahead_holds_no_more_than_two_pieces() {
    let options = ReadOptions::new().text_lines(true).piece_bytes(120);
    for piece in Reader::new(io::repeat(b'\n'), &options)
        .read_ahead()
        .unwrap()
        .take(200)
    {
        assert!(piece.unwrap().lines().len() <= 240);
    }
}
