use std::{
    fs::{self, File},
    io::Write,
    process::Command,
    thread,
};

use serde_json::json;

use crate::support::{Running, Sandbox, eventually, numbered};

#[test]
fn files_of_every_form_go_in_in_order() {
    let sandbox = Sandbox::new();
    let exact = "{\"id\":18446744073709551617,\"p\":1.10}\n";
    sandbox.write(
        "a.json",
        "\u{feff}[\r\n  {\r\n    \"n\": 0\r\n  },\r\n  {\"n\":1}\r\n]",
    );
    sandbox.write(
        "b.jsonl.zst",
        zstd::encode_all(numbered(2..4).as_bytes(), 1).unwrap(),
    );

    let pushed = sandbox.pipe("push s a.json b.jsonl.zst - --json", exact);
    assert_eq!(pushed.json(), json!({"offset": 0, "count": 5}));
    assert_eq!(sandbox.run("read s").ok(), numbered(0..4) + exact);
}

#[test]
fn a_push_sums_up_on_standard_error_and_flushes() {
    let sandbox = Sandbox::new();
    let pushed = sandbox.pipe("push s", numbered(0..3));
    assert_eq!(pushed.ok(), "");
    assert_eq!(pushed.stderr, "pushed 3 records to s at offset 0\n");
    assert_eq!(sandbox.info("s")["persisted"], 3);
}

#[test]
fn an_empty_input_creates_the_store() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.pipe("push s --json", "").json(),
        json!({"offset": 0, "count": 0})
    );
    assert_eq!(sandbox.info("s")["count"], 0);
}

#[test]
fn a_bad_name_or_any_bad_file_pushes_nothing_and_creates_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("good.jsonl", numbered(0..3));
    sandbox.write("bad.jsonl", "{\"n\":0}\n{\"n\":1,}\n");

    sandbox
        .run("push Events good.jsonl")
        .fails_with(&["\"Events\" is not a store name", "a-z"]);
    sandbox
        .run("push s good.jsonl bad.jsonl")
        .fails_with(&["bad.jsonl: line 2, column 7", "trailing comma"]);
    sandbox
        .run("push s good.jsonl missing.jsonl")
        .fails_with(&["cannot read missing.jsonl"]);
    let redirected = File::open(sandbox.path("bad.jsonl")).unwrap();
    Running::spawn(sandbox.command("push s").stdin(redirected))
        .wait()
        .fails_with(&["standard input: line 2"]);
    assert!(!sandbox.path("bucketlog-data").exists());
}

#[test]
fn a_pipe_with_a_bad_record_says_what_went_in_and_skip_goes_on_from_there() {
    let sandbox = Sandbox::new();
    let broken = numbered(0..5000) + "{'n':5000}\n" + &numbered(5001..5010);
    sandbox
        .pipe(
            "push s --skip 1000 --expect-offset 0 --flush-bytes 16KiB",
            broken,
        )
        .fails_with(&[
            "line 5001",
            "4000 records went in",
            "--skip 5000 --expect-offset 4000",
        ]);
    sandbox
        .pipe("push s --skip 5000 --expect-offset 4000", numbered(0..5010))
        .ok();
    assert_eq!(sandbox.run("read s").ok(), numbered(1000..5010));
}

#[test]
fn skip_counts_across_files_and_warns_past_the_end() {
    let sandbox = Sandbox::new();
    sandbox.write("a", numbered(0..3));
    sandbox.write("b", numbered(3..6));
    sandbox.run("push s a b --skip 4").ok();
    sandbox
        .run("push s a b --skip 7")
        .says(&["past the end", "6 records"])
        .ok();
    assert_eq!(sandbox.run("read s").ok(), numbered(4..6));
}

#[test]
fn skip_invalid_counts_bad_lines_and_names_the_first() {
    let sandbox = Sandbox::new();
    let pushed = sandbox.pipe(
        "push s --skip-invalid --json",
        "{\"n\":0}\nNaN\n{\"n\":1}\n7\n",
    );
    assert_eq!(
        pushed.json(),
        json!({"offset": 0, "count": 2, "invalid_lines": 2})
    );
    pushed.says(&["skipped 2 invalid lines", "line 2"]);
    assert_eq!(sandbox.run("read s").ok(), numbered(0..2));
}

#[test]
fn a_wrong_expected_offset_stores_nothing() {
    let sandbox = Sandbox::new();
    sandbox.fill("s", 1);
    for input in [numbered(10..12), String::new()] {
        sandbox
            .pipe("push s --expect-offset 9", input)
            .fails_with(&["10", "0 records went in"]);
    }
    assert_eq!(sandbox.info("s")["count"], 10);
}

#[test]
fn an_input_larger_than_the_buffer_goes_through_it() {
    let sandbox = Sandbox::new();
    sandbox.write("big", numbered(0..10_000));
    sandbox.run("push s big --max-buffer 32KiB").ok();
    sandbox
        .pipe("push s --max-buffer 32KiB", numbered(10_000..20_000))
        .ok();
    assert_eq!(sandbox.run("read s").ok(), numbered(0..20_000));
}

#[test]
fn a_failed_flush_is_one_warning_and_loses_nothing() {
    let sandbox = Sandbox::new();
    sandbox.pipe("push s", "").ok();
    let in_the_way = "bucketlog-data/objects/s";
    sandbox.write(in_the_way, "");

    let pushed = sandbox.pipe("push s --json --flush-bytes 64", numbered(0..30));
    assert_eq!(pushed.json()["count"], 30);
    assert_eq!(
        pushed
            .says(&["warning:", "safe in the buffer"])
            .stderr
            .lines()
            .count(),
        1
    );
    sandbox.run("flush").fails_with(&["objects/s"]);

    fs::remove_file(sandbox.path(in_the_way)).unwrap();
    sandbox.run("flush s").ok();
    assert_eq!(sandbox.run("read s --bucket-only").ok(), numbered(0..30));
}

#[test]
fn a_slow_pipe_flushes_by_age_and_holds_the_directory() {
    let sandbox = Sandbox::new();
    let mut push = sandbox.start("push s --lines --flush-age 10ms");
    push.send("a \"b\"\r\n");
    let expected = "{\"line\":\"a \\\"b\\\"\"}\n";
    eventually("the line is persisted", || {
        sandbox.run("read s --bucket-only").stdout == expected
    });

    sandbox
        .pipe("push s", "{}")
        .fails_with(&["bucketlog-data", "in use", "stop the process"]);
    push.wait().says(&["pushed 1 record "]).ok();
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_pipe_in_order() {
    for signal in ["INT", "TERM"] {
        let sandbox = Sandbox::new();
        let mut push = sandbox.start("push s");
        push.send(numbered(0..3) + "{\"unfinished\":");
        eventually("the push has begun", || {
            sandbox.path("bucketlog-data/objects/_meta").exists()
        });
        push.signal(signal);
        push.wait_with_open_input()
            .fails_with(&["signal", "3 records went in", "--skip 3"]);
        assert_eq!(sandbox.run("read s --bucket-only").ok(), numbered(0..3));
    }
}

#[cfg(unix)]
#[test]
fn named_pipes_are_opened_one_after_another() {
    let sandbox = Sandbox::new();
    let pipes = [sandbox.path("a"), sandbox.path("b")];
    assert!(
        Command::new("mkfifo")
            .args(&pipes)
            .status()
            .unwrap()
            .success()
    );
    // Each is more than a pipe holds, so its writer waits for it to be read.
    thread::spawn(move || {
        for (pipe, numbers) in pipes.iter().zip([0..20_000, 20_000..40_000]) {
            File::create(pipe)
                .unwrap()
                .write_all(numbered(numbers).as_bytes())
                .unwrap();
        }
    });
    sandbox.run("push s a b").ok();
    assert_eq!(sandbox.run("read s").ok(), numbered(0..40_000));
}

#[test]
fn a_directory_remembers_its_bucket_and_refuses_another() {
    let sandbox = Sandbox::new();
    sandbox.pipe("--bucket first push s", numbered(0..1)).ok();
    sandbox.pipe("push s", numbered(1..2)).ok();
    sandbox
        .pipe("push s --bucket second", "{}")
        .fails_with(&["first", "second"]);
    assert_eq!(
        sandbox.run("read s --bucket-only --bucket first").ok(),
        numbered(0..2)
    );
    assert!(!sandbox.path("second").exists());
}

#[test]
fn a_compressed_wrapper_goes_in_from_a_pipe_and_from_a_file_with_no_ending() {
    let sandbox = Sandbox::new();
    let members = [r#"{"Records":[{"n":0},"#, r#"{"n":1}]}"#];
    let packed = members
        .map(|text| zstd::encode_all(text.as_bytes(), 1).unwrap())
        .concat();
    sandbox.write("delivery", &packed);
    for source in ["", "delivery"] {
        let push = |flags: &str| sandbox.pipe(&format!("push s {source} {flags}"), &packed);
        push("--keep-invalid").fails_with(&["--compression zstd"]);
        push("--compression zstd --unwind records").fails_with(&["no array \"records\""]);
        push("--compression zstd --unwind Records").ok();
    }
    assert_eq!(sandbox.run("read s").ok(), numbered(0..2).repeat(2));
    sandbox
        .run("push s --compression rar")
        .is_wrong_usage(&["bzip2"]);
}

#[test]
fn keep_invalid_stores_bad_lines_in_their_places_and_skip_counts_them() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "{\"n\":0}\n  at main\n{\"n\":1}\n");
    let pushed = sandbox.run("push s log --keep-invalid --json");
    assert_eq!(
        pushed.json(),
        json!({"offset": 0, "count": 3, "invalid_lines": 1})
    );
    pushed.says(&["kept 1 invalid line", "line 2"]);
    assert_eq!(
        sandbox.run("read s --offset 1 --limit 1").json()["_invalid"],
        "  at main"
    );
    sandbox.run("push t log --keep-invalid --skip 2").ok();
    assert_eq!(sandbox.run("read t").ok(), numbered(1..2));
    (sandbox.run("push s log --keep-invalid --skip-invalid")).is_wrong_usage(&["--skip-invalid"]);
}
