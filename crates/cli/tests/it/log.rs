//! `bucketlog log`.

use std::fs;

use bucketlog_seglog::SegmentedLog;
use serde_json::Value;

use crate::support::Sandbox;

const SEGMENT: &str = "log/0000000001.seg";
const ENTRIES: &str = r#"{"seq":2,"timestamp":1000,"op":"put","key":"a","value":"é\n\"1\""}
{"seq":3,"timestamp":1000,"op":"append","key_base64":"/wA=","value_base64":"gA=="}
{"seq":7,"timestamp":2000,"op":"put","key":"b","value":""}
{"seq":9,"timestamp":3000,"op":"delete","key":"a"}
"#;

fn with_entries() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .pipe("log append log", ENTRIES)
        .says(&["appended 4 entries"])
        .ok();
    sandbox
}

fn dumped_seqs(sandbox: &Sandbox, flags: &str) -> Vec<u64> {
    let dump = sandbox.run(&format!("log dump log {flags}"));
    let lines = dump
        .ok()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.map(|line| line["seq"].as_u64().unwrap()).collect()
}

#[test]
fn dump_prints_what_append_read_within_both_ends_of_a_range() {
    let sandbox = with_entries();
    assert_eq!(sandbox.run("log dump log").ok(), ENTRIES);
    assert_eq!(dumped_seqs(&sandbox, "--from 3 --to 7"), [3, 7]);
    assert!(dumped_seqs(&sandbox, "--from 7 --to 3").is_empty());
    let info = sandbox.run("log info log --json").json();
    assert_eq!(info["next_seq"], 10);
    assert_eq!(
        info["size"],
        fs::metadata(sandbox.path(SEGMENT)).unwrap().len()
    );
    assert!(!sandbox.path("bucketlog-data").exists());
}

#[test]
fn append_takes_pretty_printed_input_as_saved_on_windows_and_numbers_it() {
    let sandbox = with_entries();
    let entry = "{\r\n  \"op\": \"put\",\r\n  \"key\": \"k\",\r\n  \"value\": \"v\"\r\n}\r\n\r\n";
    sandbox
        .pipe("log append log", format!("\u{feff}{entry}{entry}"))
        .ok();
    assert_eq!(dumped_seqs(&sandbox, "--from 10"), [10, 11]);
}

#[test]
fn append_stops_at_a_bad_entry_and_says_how_many_went_in() {
    for (bad, cause) in [
        (r#"{"seq":1,"op":"delete","key":"k"}"#, "too low"),
        (
            r#"{"op":"set","key":"k","value":"v"}"#,
            "unknown variant `set`",
        ),
        (
            r#"{"op":"put","key":"k","vaule":"v"}"#,
            "unknown field `vaule`",
        ),
        (r#"{"op":"put","key":"k"}"#, "no \"value\""),
        (
            r#"{"op":"put","key":"k","key_base64":"","value":""}"#,
            "both",
        ),
        (r#"{"op":"put","key":"k","value_base64":"*"}"#, "base64"),
        (
            r#"{"op":"delete","key":"k","value":"v"}"#,
            "a delete has no value",
        ),
        ("nonsense", "line 2"),
    ] {
        let sandbox = Sandbox::new();
        let good = r#"{"op":"delete","key":"k"}"#;
        let ran = sandbox.pipe("log append log", format!("{good}\n{bad}\n{good}\n"));
        ran.fails_with(&["entry 2", cause, "1 entry went in"]);
        assert_eq!(dumped_seqs(&sandbox, ""), [1]);
    }
}

#[test]
fn compact_covers_the_whole_log_and_drops_deletes_only_when_asked() {
    let sandbox = with_entries();
    sandbox
        .run("log compact log")
        .says(&["dropped 1 entry"])
        .ok();
    assert_eq!(dumped_seqs(&sandbox, ""), [3, 7, 9]);
    sandbox
        .run("log compact log --drop-deletes-older-than 30d")
        .ok();
    assert_eq!(dumped_seqs(&sandbox, ""), [3, 7]);
    assert_eq!(sandbox.run("log info log --json").json()["next_seq"], 10);
}

#[test]
fn damage_is_named_and_repair_gives_up_only_its_entry() {
    let sandbox = with_entries();
    sandbox
        .run("log verify log")
        .says(&["verified 4 entries"])
        .ok();
    let mut damaged = fs::read(sandbox.path(SEGMENT)).unwrap();
    damaged[60] ^= 1;
    sandbox.write(SEGMENT, &damaged);

    sandbox
        .run("log dump log")
        .fails_with(&[SEGMENT, "byte 32", "repair"]);
    let verified = sandbox.run("log verify log");
    verified.fails_with(&["1 damaged place", "3 entries intact"]);
    assert!(verified.stdout.contains(SEGMENT) && verified.stdout.contains("entries 1 to 2"));
    assert_eq!(
        sandbox.run("log repair log --dry-run").ok(),
        verified.stdout
    );
    assert_eq!(fs::read(sandbox.path(SEGMENT)).unwrap(), damaged);

    let copy = format!("{SEGMENT}.0.damaged");
    assert_eq!(
        sandbox.run("log repair log").says(&[&copy]).ok(),
        verified.stdout
    );
    assert_eq!(fs::read(sandbox.path(copy)).unwrap(), damaged);
    assert_eq!(dumped_seqs(&sandbox, ""), [3, 7, 9]);
}

#[test]
fn a_torn_tail_is_reported_by_readers_and_set_aside_by_the_next_writer() {
    let sandbox = with_entries();
    let torn = [fs::read(sandbox.path(SEGMENT)).unwrap(), b"torn".to_vec()].concat();
    sandbox.write(SEGMENT, &torn);
    for action in ["dump", "verify"] {
        sandbox
            .run(&format!("log {action} log"))
            .says(&["unfinished write of 4 bytes"])
            .ok();
    }
    assert_eq!(fs::read(sandbox.path(SEGMENT)).unwrap(), torn);
    sandbox
        .pipe("log append log", "")
        .says(&["is kept in", ".torn"])
        .ok();
}

#[test]
fn only_append_creates_a_log_and_none_shares_one() {
    let sandbox = with_entries();
    let _held = SegmentedLog::open(sandbox.path("log")).unwrap();
    for action in ["dump", "info", "verify", "compact", "repair"] {
        sandbox
            .run(&format!("log {action} missing"))
            .fails_with(&["no log in missing"]);
        sandbox
            .run(&format!("log {action} log"))
            .fails_with(&["in use"]);
    }
    assert!(!sandbox.path("missing").exists());
}
