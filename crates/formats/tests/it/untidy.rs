//! Inputs with faults among their good records, and records inside wrappers.

use bucketlog_formats::{ReadOptions, Reader, parse};
use bucketlog_types::limits::MAX_RECORD_BYTES;
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::Value;

use crate::support::{Outcome, Trickle, assert_says, drain, read};

const A: &str = r#"{"a":1.10}"#;
const B: &str = r#"{"b":[{"c":"]}"}]}"#;

fn skipping() -> ReadOptions {
    ReadOptions::new().skip_invalid(true)
}

fn keeping() -> ReadOptions {
    ReadOptions::new().keep_invalid(true)
}

/// Puts the two good records in place of their letters.
fn spelt_out(input: &str) -> String {
    input.replace('Á', A).replace('ß', B)
}

/// A letter for each good record, and the text of each bad one in angle brackets.
fn outline(found: &Outcome) -> String {
    assert_eq!(found.error, None);
    let outline = |line: &str| match line {
        A => "Á".to_owned(),
        B => "ß".to_owned(),
        _ => {
            let kept: Value = serde_json::from_str(line).unwrap();
            assert!(kept["_error"].is_string(), "{line}");
            format!("<{}>", kept["_invalid"].as_str().unwrap())
        }
    };
    found.lines.lines().map(outline).collect()
}

/// Checks the refusal, what keeping gives, and that skipping gives the same less the bad text.
fn check(input: &str, options: ReadOptions, cause: &str, kept: &str) {
    let input = spelt_out(input);
    assert_says(&read(&input, &options).error.unwrap(), cause);
    let found = read(&input, &options.clone().keep_invalid(true));
    assert_eq!(outline(&found), kept, "{input}");
    assert_eq!(found.tally.invalid_lines, kept.matches('<').count() as u64);
    let skipped = read(&input, &options.skip_invalid(true));
    assert_eq!(
        outline(&skipped),
        kept.replace(|c| !"Áß".contains(c), ""),
        "{input}"
    );
    assert_eq!(skipped.tally.invalid_lines, found.tally.invalid_lines);
}

#[test]
fn a_bad_line_is_kept_with_its_text_and_its_cause() {
    let found = read(b"{\"m\":\"\x1d\xe9\"}\r\n", &keeping());
    assert_eq!(
        found.lines,
        "{\"_invalid\":\"{\\\"m\\\":\\\"\\u001d\u{fffd}\\\"}\",\"_error\":\"a raw control character \
         or line end in a string; escape it, or close the string\"}\n"
    );
    for (input, cause, kept) in [
        (
            "Á\n[INFO] up\n\tat x.y(Z)\nß",
            "object",
            "Á<[INFO] up><\tat x.y(Z)>ß",
        ),
        (
            "{\"cut\":\nÁ\n{\"end\"",
            "expected",
            "<{\"cut\":>Á<{\"end\">",
        ),
        (
            "{\n  \"a\": NaN,\n  \"b\": [\n    {}\n}\nÁ",
            "NaN",
            "<{><  \"a\": NaN,><  \"b\": [><    {}><}>Á",
        ),
    ] {
        check(input, ReadOptions::new(), cause, kept);
    }
}

#[test]
fn a_run_of_zero_bytes_is_named_and_takes_no_record_with_it() {
    for len in [4, 700] {
        for (input, kept) in [
            ("§Á\nß\n", "<>Áß"),
            ("Á\n§", "Á<>"),
            ("Á\n{\"cut\":\"he§ß\n", "Á<{\"cut\":\"he>ß"),
            ("Á\nstarti§ß\n", "Á<starti>ß"),
        ] {
            let input = input.replace('§', &"\0".repeat(len));
            check(&input, ReadOptions::new(), "run of zero bytes", kept);
        }
    }
    let text = "\0".repeat(MAX_RECORD_BYTES / 4) + "first\nsecond\n";
    let found = drain(Reader::new(text.as_bytes(), &skipping().text_lines(true)));
    assert_eq!(found.lines, "{\"line\":\"first\"}\n{\"line\":\"second\"}\n");

    let archive = format!("{:\0<257}ustar\0", "events.jsonl");
    assert_says(&parse(archive.as_bytes()).unwrap_err(), "tar archive");
}

#[test]
fn an_array_is_read_past_its_wrong_commas_and_up_to_its_cut() {
    for (input, cause, kept) in [
        ("[\nÁ,\n,\nß\n]", "line 3, column 1: a stray comma", "Á<,>ß"),
        ("[\n,\nÁ,\nß\n]", "stray comma", "<,>Áß"),
        ("[Á,ß,]Á", "trailing comma", "Áß<>Á"),
        ("[Á\nß\nÁ]", "a comma or ]", "Á<>ßÁ"),
        ("[Á,null,\"],{}\",ß,7]", "object", "Á<null><\"],{}\">ß<7>"),
        ("[\nÁ,\nß,\n{\"n\":", "--skip-invalid", "Áß<{\"n\":>"),
        (
            "[Á,{\"n\":[\n{},\n{},{\"s\":\"x",
            "cut short",
            "Á<{\"n\":[\n{},\n{},{\"s\":\"x>",
        ),
        ("[\nÁ,\nß", "before the array's ]", "Áß<>"),
        ("[\nÁ[\nß\n]", "a comma or ]", "Á<[>ß"),
        // A second run has added its array where the first was cut.
        ("[\nÁ,\n{\"n\":[\nß,\nÁ\n]", "cut short", "Á<{\"n\":[>ßÁ"),
        (
            "[\n  Á,\n  {\n    \"n\": [\n  ß\n]",
            "cut short",
            "Á<{\n    \"n\": [>ß",
        ),
        ("[Á,{\"n\":\n[ß,Á]", "cut short", "Á<{\"n\":>ßÁ"),
        ("[{\"n\":\nÁ\n", "cut short", "<{\"n\":>Á"),
    ] {
        check(input, ReadOptions::new(), cause, kept);
    }
}

#[test]
fn a_bad_object_in_an_array_is_kept_whole_and_none_of_its_parts_is_a_record() {
    for (input, kept) in [
        ("[Á,§,ß]", "{\"a\":NaN,\"b\":[{},{\"c\":\"}\\\"\"}]}"),
        ("[Á,§,ß]", "[{},{}]"),
        ("[Á,§,ß]", "{\"a\":[1 2]}"),
        ("[\nÁ,\n§,\nß]", "{\n\"a\": NaN,\n\"b\": [\n{},\n{}\n]\n}"),
        ("[\nÁ,\n§\nß\n]", "{\"a\":\"un\"escaped\",\"b\":[{},{}]},"),
        ("[\nÁ,\n§\nß\n]", "{\"a\":\"cut"),
        (
            "[\n  Á,\n  §\n  ß\n]",
            "{\n    'a': '}',\n    'b': [\n      {}\n    ]\n  },",
        ),
        ("[Á,§\nß", "{\"a\":[NaN,1],\"b\":"),
        ("[Á,§\nß", "{\"a\":{\"b\":1},{},{}]"),
    ] {
        let input = spelt_out(input).replace('§', kept);
        assert_eq!(outline(&read(&input, &keeping())), format!("Á<{kept}>ß"));
        assert_says(&read(&input, &skipping()).error.unwrap(), "--keep-invalid");
    }
}

#[test]
fn text_with_bad_bytes_stays_a_line() {
    let found = read(b"up\nd\xe9j\xe0\r\ndown", &keeping().text_lines(true));
    let lines =
        ["up", "d\u{fffd}j\u{fffd}", "down"].map(|line| format!("{{\"line\":\"{line}\"}}\n"));
    assert_eq!(
        (found.lines, found.tally.invalid_lines),
        (lines.concat(), 1)
    );
}

#[test]
fn bad_text_is_cut_to_fit_a_record_unless_good_ones_may_be_in_it() {
    let long = "\u{1}é".repeat(MAX_RECORD_BYTES / 7);
    let input = format!("{long}\n{A}");
    let found = drain(Reader::new(Trickle(input.as_bytes(), 1 << 20), &keeping()));
    let (kept, rest) = found.lines.split_once('\n').unwrap();
    assert!(kept.ends_with("only the beginning of its text is kept\"}"));
    assert!(kept.len() > MAX_RECORD_BYTES - 1000 && rest.trim() == A);

    let input = format!("[{A},{{'a':1}},\"{}\",{A}]", "x".repeat(MAX_RECORD_BYTES));
    let found = drain(Reader::new(input.as_bytes(), &keeping()));
    assert_says(&found.error.unwrap(), "cannot find the end");
}

#[test]
fn the_records_of_a_wrapper_are_the_elements_of_its_array() {
    let unwinding = ReadOptions::new().unwind("R");
    for input in [
        r#"{"R":[Á,ß]}"#,
        r#"{"x":{"R":[{}]},"y":"\"R\":[","\u0052" : [ Á , ß ] ,"z":[{}]}"#,
        "{\n  \"R\": [\n    Á\n  ]\n}\r\n{\"R\":[]}{\"R\":[ß]}",
        r#"[{"R":[Á]},{"R":[ß],"n":1}]"#,
        r#"{"R":[Á],"R":[ß]}"#,
    ] {
        assert_eq!(
            outline(&read(spelt_out(input), &unwinding)),
            "Áß",
            "{input}"
        );
    }
    for (input, cause, kept) in [
        (
            "{\"r\":[{}]}\n{\"R\":[Á]}",
            "no array \"R\"",
            "<{\"r\":[{}]}>Á",
        ),
        ("{\"R\":{}}\n{\"R\":[Á]}", "no array \"R\"", "<{\"R\":{}}>Á"),
        (
            "{\"R\":[Á]}{\"R\":null}{\"R\":[ß]}",
            "no array \"R\"",
            "Á<{\"R\":null}>ß",
        ),
        ("[{},{\"R\":[Á]}]", "no array \"R\"", "<{}>Á"),
        (
            "{\"R\":1,'x'}\n{\"R\":[Á]}",
            "no array \"R\"",
            "<{\"R\":1,'x'}>Á",
        ),
        ("{\"R\":[1,Á]}", "must be a JSON object", "<1>Á"),
        (
            "{\"R\":[Á],\"n\":NaN}\n{\"R\":[ß]}",
            "NaN",
            "Á<],\"n\":NaN}>ß",
        ),
        ("{\"R\":[Á,{\"n\"", "cut short", "Á<{\"n\">"),
        ("{\"R\":[Á]", "cut short", "Á<]>"),
    ] {
        check(input, unwinding.clone(), cause, kept);
    }
}

#[test]
fn a_wrapper_may_be_larger_than_any_record_and_its_refusal_says_so() {
    let record = format!("{{\"a\":\"{}\"}}", "x".repeat(1 << 20));
    let input = format!("{{\"R\":[{}]}}", [&*record; 17].join(","));
    assert_says(&parse(input.as_bytes()).unwrap_err(), "--unwind");
    let unwound = |field| {
        drain(Reader::new(
            input.as_bytes(),
            &ReadOptions::new().unwind(field),
        ))
    };
    assert_eq!(unwound("R").tally.records, 17);
    assert_says(&unwound("S").error.unwrap(), "check the name");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn keeping_takes_any_input_the_same_however_it_arrives_and_counts_what_it_kept(
        parts in prop::collection::vec(
            prop::sample::select(vec![
                A, B, A, "\n", "\n", "\r", " ", "[", "[", "]", ",", ",", "{", "}", "{\"a\":", "\"", "\\", "x",
                "'", "\0", "\0\0\0", "{\"R\":[", "{\"R\":[", "]}", "\u{feff}",
            ]),
            0..14,
        ),
        unwinds: bool,
    ) {
        let input = parts.concat();
        let strict = if unwinds { ReadOptions::new().unwind("R") } else { ReadOptions::new() };
        let kept = read(&input, &strict.clone().keep_invalid(true));
        prop_assert_eq!(&kept.error, &None);
        prop_assert_eq!(kept.lines.matches("{\"_invalid\"").count() as u64, kept.tally.invalid_lines);
        prop_assert!(kept.lines.starts_with(&read(&input, &strict).lines));

        let good = kept.lines.split_inclusive('\n').filter(|line| !line.starts_with("{\"_invalid\""));
        let (good, skipped) = (String::from_iter(good), read(&input, &strict.skip_invalid(true)));
        prop_assert!(good == skipped.lines || skipped.error.is_some() && good.starts_with(&skipped.lines));
    }
}
