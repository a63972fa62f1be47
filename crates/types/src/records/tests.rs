use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{Detail, limits::MAX_RECORD_BYTES};

fn problem(input: impl AsRef<[u8]>) -> (usize, Problem) {
    let bad = RecordsBuilder::new()
        .push_first(input.as_ref())
        .unwrap_err();
    (bad.at, bad.problem)
}

#[test]
fn a_record_on_one_line_is_kept_byte_for_byte() {
    let line = r#"{ "id":18446744073709551617, "p":1.10,"p":-0E+1,"s":"\u00e9\/é\ud800" }"#;
    let records = Records::parse(format!("  {line}\r\n\n")).unwrap();
    assert_eq!(records.lines(), format!("{line}\n").as_bytes());
}

#[test]
fn a_record_over_several_lines_loses_only_the_space_between_tokens() {
    let records =
        Records::parse("{\n \"a b\": \"x \\\" \\\\\",\r\n \"c\": [ 1, 2 ]\n}{\"a b\":1}").unwrap();
    assert_eq!(
        records.lines(),
        "{\"a b\":\"x \\\" \\\\\",\"c\":[1,2]}\n{\"a b\":1}\n"
    );
}

#[test]
fn top_level_fields_are_noted_unescaped_in_first_seen_order() {
    let records = Records::parse(
        r#"{"a":{"x":1},"b":1} {"a":1,"c":1,"b":1} {"a":1} {"\u0061":1,"ab":1,"\ud800":1}"#,
    );
    assert!(
        records
            .unwrap()
            .fields()
            .iter()
            .eq(["a", "b", "c", "ab", "\\ud800"])
    );
}

#[test]
fn a_key_that_differs_from_the_one_before_in_any_byte_is_noted() {
    for len in 1..40 {
        for at in 0..len {
            let (before, mut after) = ("a".repeat(len), "a".repeat(len));
            after.replace_range(at..=at, "b");
            // Near the end of the input, keys are compared in another way.
            for value in ["1".to_owned(), "1".repeat(40)] {
                let text = format!(r#"{{"{before}":{value}}}{{"{after}":{value}}}"#);
                let records = Records::parse(text).unwrap();
                assert!(records.fields().iter().eq([&before, &after]));
            }
        }
    }
}

#[test]
fn a_quote_an_escape_or_a_control_character_is_seen_anywhere_in_a_long_string() {
    for at in 0..100 {
        let with = |text: &str| format!(r#"{{"a":"{}{text}{}"}}"#, "x".repeat(at), "é".repeat(40));
        assert_eq!(problem(with("\x1f")), (6 + at, Problem::ControlCharacter));
        assert_eq!(problem(with("\\x")), (6 + at, Problem::BadEscape));
        assert_eq!(problem(with("\"")).0, 7 + at);
        assert!(Records::parse(with(" \x7f\\\"")).is_ok());
    }
}

#[test]
fn a_voucher_takes_only_the_text_that_was_checked() {
    let records = Records::parse(r#"{"a":1} {"b":2}"#).unwrap();
    let runs = || [r#"{"a":1}"#, r#"{"b":2}"#].map(Records::parse);
    let redeem = |text: &[u8]| Voucher::of(runs()).unwrap().redeem(text.to_vec().into());
    assert_eq!(redeem(records.lines()), Some(records.clone()));
    for at in 0..records.lines().len() {
        let mut changed = records.lines().to_vec();
        changed[at] ^= 1;
        assert_eq!(redeem(&changed), None);
        assert_eq!(redeem(&records.lines()[..at]), None);
    }
}

#[test]
fn a_bad_record_leaves_no_trace_in_the_builder() {
    let mut builder = RecordsBuilder::new();
    builder.push_first(br#"{"a":1}"#).unwrap();
    builder.push_first(br#"{"bad":1,}"#).unwrap_err();
    assert_eq!(builder.finish(), Records::parse(r#"{"a":1}"#).unwrap());
}

#[test]
fn common_mistakes_are_named_with_their_place() {
    assert_eq!(problem("[1]"), (0, Problem::NotAnObject));
    assert_eq!(problem(r#"{"a":1, }"#), (6, Problem::TrailingComma));
    assert_eq!(problem(r#"{"a":[1,]}"#), (7, Problem::TrailingComma));
    assert_eq!(problem("{'a':1}"), (1, Problem::SingleQuotes));
    assert_eq!(problem(r#"{"a":NaN}"#), (5, Problem::NotFinite));
    assert_eq!(problem(r#"{"a":-Infinity}"#), (5, Problem::NotFinite));
    assert_eq!(problem(r#"{"a":01}"#), (5, Problem::BadNumber));
    assert_eq!(problem(r#"{"a":"c:\x"}"#), (8, Problem::BadEscape));
    assert_eq!(problem("{\"a\":\"x\ny\"}"), (7, Problem::ControlCharacter));
    assert_eq!(problem(b"{\"a\":\"\xe9\"}"), (6, Problem::NotUtf8));

    let error = Records::parse("{}\n{\"é\":nul}").unwrap_err();
    assert_eq!(error.detail(), Some(Detail::Place { line: 2, column: 6 }));
}

#[test]
fn every_cut_of_a_record_is_incomplete() {
    let record = r#"{"a":[true,false,null,-1.5e+3,{}],"é\u00e9\n":"a longer text"}"#.as_bytes();
    for cut in 0..record.len() {
        assert_eq!(problem(&record[..cut]), (cut, Problem::Incomplete));
    }
}

#[test]
fn the_limits_on_depth_and_size_are_exact() {
    let nested = |depth: usize| {
        format!(
            "{{\"a\":{}{}}}",
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    assert!(Records::parse(nested(128)).is_ok());
    assert_eq!(problem(nested(129)).1, Problem::TooDeep);

    let sized = |bytes: usize| format!("{{\"a\":\"{}\"}}", "x".repeat(bytes - 8));
    assert!(Records::parse(sized(MAX_RECORD_BYTES)).is_ok());
    assert_eq!(problem(sized(MAX_RECORD_BYTES + 1)).1, Problem::TooLong);
}

#[test]
fn values_that_are_not_objects_are_refused() {
    assert_eq!(
        Records::from_values([serde_json::json!({"a": 1})])
            .unwrap()
            .lines(),
        "{\"a\":1}\n"
    );
    assert_eq!(
        Records::from_values([1]).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn the_scanner_accepts_what_serde_json_accepts(
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), prop::sample::select(&b"{}[]\",:\\ \n\t\x01\x0c0 1-+.eEu\xc3\x7f"[..])),
            0..3,
        )
    ) {
        let whole = r#"{"a":[10,-2.5e3,{"b":null}],"long key é":"x\u00e9\"y and more","t":true}"#.as_bytes();
        let mut text = whole.to_vec();
        for (index, byte) in edits {
            let at = index.index(text.len() - 1) + 1;
            text[at] = byte;
        }
        let ours = Records::parse(&text).is_ok_and(|records| records.count() == 1);
        prop_assert_eq!(ours, serde_json::from_slice::<&serde_json::value::RawValue>(&text).is_ok());

        // The short cut for a record that has the shape of the one before changes nothing.
        let (mut alone, mut second) = (RecordsBuilder::new(), RecordsBuilder::new());
        second.push_first(whole).unwrap();
        prop_assert_eq!(alone.push_first(&text), second.push_first(&text));
        let mut joined = RecordsBuilder::new();
        joined.push_first(whole).unwrap();
        joined.append(alone.finish());
        prop_assert_eq!(joined.finish(), second.finish());
    }
}

#[test]
fn a_lone_record_is_what_a_full_check_makes_of_it_whichever_came_before() {
    let good = [
        r#"{"a":1,"b":2}"#,
        r#"{"a":"x","b":[]}"#,
        r#"{"a":1}"#,
        r#"{"a":1,"b":2,"c":3}"#,
        r#"{"b":1,"a":2}"#,
        "{}",
        "{\"a\":\r1,\"b\":2}",
        r#"{"\u0061":1,"b":2}"#,
    ];
    let others = [r#"{"a":1,"b":}"#, r#"{"a":1,"b":2}{}"#, r#"{"a":1,"b":2}}"#];
    for before in good.iter().chain(&others) {
        for record in good.iter().chain(&others) {
            Records::parse_lone(before.as_bytes());
            let expected = good
                .contains(record)
                .then(|| Records::parse(record).unwrap());
            assert_eq!(
                Records::parse_lone(record.as_bytes()),
                expected,
                "{before} {record}"
            );
        }
    }
}
