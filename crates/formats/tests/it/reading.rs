use bucketlog_formats::{ReadOptions, Reader, parse};
use bucketlog_types::{Detail, ErrorKind, limits::MAX_RECORD_BYTES};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::support::{Trickle, assert_says, drain, read, text};

const A: &str = r#"{"id":18446744073709551617,"p":1.10,"p":"\u00e9 é😀"}"#;
const B: &str = r#"{"b":[{"c":"]}"}]}"#;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(bytes)
        .collect()
}

fn skipping() -> ReadOptions {
    ReadOptions::new().skip_invalid(true)
}

#[test]
fn every_way_of_saving_gives_the_same_records() {
    let clean = format!("{A}\n{B}\n");
    let forms = [
        clean.clone(),
        format!("{A}\r\n\r\n  {B}"),
        format!("{A}\r{B}\r"),
        format!("{A}{B}"),
        format!("[{A},{B}]"),
        format!("[]\n[\n  {A}\n]\n[{B}]"),
        format!("{A}\n\u{feff}{B}"),
        format!("{A}\n{{\n  \"b\": [\n    {{\"c\": \"]}}\"}}\n  ]\n}}\n"),
    ];
    for form in forms {
        for input in [
            form.clone().into_bytes(),
            format!("\u{feff}{form}").into_bytes(),
            utf16(&form, u16::to_le_bytes),
            utf16(&form, u16::to_be_bytes),
        ] {
            let found = read(&input, &ReadOptions::new());
            assert_eq!((&found.lines, found.error), (&clean, None), "{form}");
            assert_eq!(text(&parse(&input).unwrap()), clean);
        }
    }
}

#[test]
fn an_input_without_records_is_no_error() {
    for input in [&b""[..], b" \n", b"[ ]", b"\xef\xbb\xbf", b"\xff\xfe"] {
        assert_eq!(Reader::new(input, &ReadOptions::new()).count(), 0);
        assert!(parse(input).unwrap().is_empty());
    }
}

#[test]
fn an_error_has_its_place_and_cause_and_follows_the_good_records() {
    let cases: &[(&[u8], u64, u64, u64, &str)] = &[
        ("{}\n{\"é\":1,}".as_bytes(), 1, 2, 7, "trailing comma"),
        (b"[{},\n]", 1, 2, 1, "trailing comma"),
        (b"{\"a\":NaN}", 0, 1, 6, "NaN"),
        (b"{'a':1}", 0, 1, 2, "single quotes"),
        (b"{}\n{\"a\":\"\xe9\"}", 1, 2, 7, "not UTF-8"),
        (b"\"a,b\"\n", 0, 1, 1, "must be a JSON object"),
        (b"[{},1]", 1, 1, 5, "must be a JSON object"),
        (b"[{} {}]", 1, 1, 5, "a comma or ]"),
        (b"[{},{}", 2, 1, 7, "before the array's ]"),
        (b"{},\n{}", 1, 1, 3, "put the records in [ and ]"),
        (b"{}\n{\"a\":", 1, 2, 1, "cut short"),
        (b"{\"a\":1\n{}\n", 0, 2, 1, "begins on line 1"),
        (b"id,name\n1,x\n", 0, 1, 1, "CSV"),
        (b"\"id\";\"name\"\r\n", 0, 1, 1, "CSV"),
        (b"```json\n{}\n```", 0, 1, 1, "code fence"),
        (b"// note\n{}", 0, 1, 1, "comments"),
        (b"{\0}\0", 0, 1, 2, "UTF-16 without"),
        (b"\x1f\x8b\x08", 0, 1, 1, "gunzip |"),
        (
            b"\xff\xfe{\0\"\0\x00\xd8\"\0:\x001\0}\0",
            0,
            1,
            3,
            "not UTF-16",
        ),
        (b"\xff\xfe{\0}\0\n", 1, 1, 3, "not UTF-16"),
    ];
    for &(input, good, line, column, cause) in cases {
        let found = read(input, &ReadOptions::new());
        let error = found.error.unwrap();
        assert_says(&error, cause);
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert_eq!(
            error.detail(),
            Some(Detail::Place { line, column }),
            "{error}"
        );
        assert_eq!(found.tally.records, good, "{error}");
        assert_eq!(parse(input), Err(error));
    }
}

#[test]
fn places_stay_right_far_into_an_input() {
    let input = "{}\n".repeat(200_000) + "[" + &"{\"é\":1},".repeat(100_000) + "x";
    let error = drain(Reader::new(input.as_bytes(), &ReadOptions::new()))
        .error
        .unwrap();
    let (line, column) = (200_001, 800_002);
    assert_eq!(error.detail(), Some(Detail::Place { line, column }));
}

#[test]
fn a_piece_ends_at_the_first_record_that_reaches_its_size() {
    let input = "{\"a\":123}\n".repeat(7);
    for (size, expected) in [(30, vec![3, 3, 1]), (31, vec![4, 3])] {
        let reader = Reader::new(input.as_bytes(), &ReadOptions::new().piece_bytes(size));
        assert_eq!(
            reader
                .map(|piece| piece.unwrap().count())
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn skipping_counts_bad_lines_and_keeps_the_records_around_them() {
    let found = read(
        format!("{{\"cut\":\n{A}\n[INFO] up\n {B}\r{{\"cut\":\"x\r\n\n[1]\n{{}}\n{{\"end\""),
        &skipping(),
    );
    assert_eq!(
        (found.lines, found.error),
        (format!("{A}\n{B}\n{{}}\n"), None)
    );
    assert_eq!(found.tally.invalid_lines, 5);
    assert_says(&found.tally.first_invalid.unwrap(), "begins on line 1");
}

#[test]
fn skipping_a_pretty_record_takes_none_of_its_parts_for_records() {
    let found = read(
        "{\n  \"a\": NaN,\n  \"b\": [\n    {\"c\": 1}\n  ]\n}\n{\n  \"d\": 2\n}\n",
        &skipping(),
    );
    assert_eq!(
        (&*found.lines, found.tally.invalid_lines),
        ("{\"d\":2}\n", 6)
    );
}

#[test]
fn a_line_of_prose_is_skipped_alone_whatever_it_looks_like() {
    for prose in [
        "[{worker-1}] started",
        "[{ 7 }] up",
        "Traceback:",
        "[INFO] got:",
        "one, two,",
    ] {
        let found = read(format!("{{}}\n{prose}\n  {A}\n{B}\n"), &skipping());
        let expected = (format!("{{}}\n{A}\n{B}\n"), None);
        assert_eq!((found.lines, found.error), expected, "{prose}");
        assert_eq!(found.tally.invalid_lines, 1, "{prose}");
    }
}

#[test]
fn a_fault_inside_an_array_is_not_skipped() {
    for (input, good) in [
        ("[{},{a:1},{}]", 1),
        ("[\n{a:1},\n{}]", 0),
        ("[{},{\"a\":NaN},{}]", 1),
        ("[{\"a\":NaN},{}]", 0),
    ] {
        let found = read(input, &skipping());
        assert_says(&found.error.unwrap(), "cannot skip inside a JSON array");
        assert_eq!(found.tally.records, good);
    }
}

#[test]
fn skipping_records_goes_on_where_an_earlier_run_stopped() {
    let input = format!("{{}}\nbad\n{A}\n{B}\n");
    assert_eq!(
        read(&input, &skipping().skip_records(2)).lines,
        format!("{B}\n")
    );
    let past_the_end = read(&input, &skipping().skip_records(9)).tally;
    assert_eq!((past_the_end.records, past_the_end.skipped_records), (0, 3));
}

#[test]
fn text_lines_become_records() {
    let input = b"\xef\xbb\xbfsay \"hi\"\r\n\nab\xff\n{}";
    let strict = read(input, &ReadOptions::new().text_lines(true));
    assert_says(
        &strict.error.unwrap(),
        "line 3, column 3: bytes that are not UTF-8; save the text as UTF-8, or leave out such lines with --skip-invalid",
    );
    let lenient = read(input, &skipping().text_lines(true));
    assert_eq!(
        lenient.lines,
        "{\"line\":\"say \\\"hi\\\"\"}\n{\"line\":\"\"}\n{\"line\":\"{}\"}\n"
    );
    assert_eq!(lenient.tally.invalid_lines, 1);
}

#[test]
fn the_largest_record_passes_and_one_byte_more_is_refused_or_skipped() {
    let record = |len: usize| format!("{{\"a\":\"{}\"}}\n", "x".repeat(len - 8));
    let input = record(MAX_RECORD_BYTES) + &record(MAX_RECORD_BYTES + 1) + "{}";
    for (options, good) in [(skipping(), 2), (skipping().text_lines(true), 1)] {
        let tally = drain(Reader::new(Trickle(input.as_bytes(), 64 << 10), &options)).tally;
        assert_eq!((tally.records, tally.invalid_lines), (good, 3 - good));
        assert_eq!(tally.first_invalid.unwrap().kind(), ErrorKind::TooLarge);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_input_reads_the_same_however_it_arrives(
        parts in prop::collection::vec(
            prop::sample::select(vec![
                A, B, A, "\n", "\n", "\r", " ", "[", "]", ",", "{", "}", "{\"a\":", "\"", "\\", "x",
                "\u{feff}", "LONG", "{\"a\":\"LONG\"}", "{\"a\":[\"LONG\",",
            ]),
            0..10,
        ),
        wide: bool,
    ) {
        let input = parts.concat().replace("LONG", &"é".repeat(700));
        let input = if wide { utf16(&input, u16::to_le_bytes) } else { input.into_bytes() };
        let strict = read(&input, &ReadOptions::new());
        let parsed = parse(&input).map(|records| text(&records).to_owned());
        prop_assert!(read(&input, &skipping()).lines.starts_with(&strict.lines));
        prop_assert_eq!(parsed, strict.error.map_or(Ok(strict.lines), Err));
    }
}
