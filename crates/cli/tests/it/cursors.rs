//! `cursors`, and `read --cursor`.

use std::{
    fs,
    io::{BufRead, BufReader},
};

use serde_json::json;

use crate::{
    serve::Server,
    support::{Running, Sandbox, eventually, numbered},
};

/// The offset of the first cursor of store `s`.
fn offset(sandbox: &Sandbox) -> Option<u64> {
    sandbox.run("cursors s --json").json()[0]["offset"].as_u64()
}

/// It must hold on every backend.
pub fn check_a_worker_goes_on_where_it_stopped(sandbox: &Sandbox) {
    sandbox.fill("s", 1);
    assert_eq!(
        sandbox.run("read s --cursor w --limit 3").ok(),
        numbered(0..3)
    );
    assert_eq!(
        sandbox.run("cursors s --json").json(),
        json!([{"name": "w", "offset": 3, "lag": 7}])
    );
    assert_eq!(
        sandbox.run("read s --cursor w --where n>4 --limit 2").ok(),
        numbered(5..7)
    );
    assert_eq!(
        sandbox
            .run("read s --cursor w --where n<8 --format csv")
            .ok(),
        "n\n7\n"
    );
    assert_eq!(offset(sandbox), Some(10));
    assert_eq!(sandbox.run("read s --cursor w").ok(), "");

    sandbox
        .run("cursors s --set w 4")
        .says(&["6 records behind"])
        .ok();
    sandbox
        .run("cursors s --set w 11")
        .fails_with(&["has 10 records"]);
    sandbox.run("trim s --before 6").ok();
    sandbox
        .run("read s --cursor w")
        .fails_with(&["trimmed", "cursors s --set w 6"]);
    assert_eq!(sandbox.run("cursors s --delete w --json").json(), json!([]));
    assert_eq!(sandbox.run("read s --cursor w").ok(), numbered(6..10));

    sandbox.run("delete s").ok();
    sandbox.run("cursors s").fails_with(&["no store named s"]);
    sandbox.fill("s", 1);
    assert_eq!(offset(sandbox), None);
}

#[test]
fn a_worker_goes_on_where_it_stopped_in_a_directory_and_through_a_server() {
    check_a_worker_goes_on_where_it_stopped(&Sandbox::new());
    let sandbox = Sandbox::new();
    let _server = Server::start(&sandbox, "");
    check_a_worker_goes_on_where_it_stopped(&sandbox);
}

#[test]
fn output_that_fails_or_is_cut_off_moves_no_cursor() {
    let sandbox = Sandbox::new();
    sandbox.pipe("push s", numbered(0..100_000)).ok();
    sandbox.run("cursors s --set w 5").ok();
    for format in ["jsonl", "csv"] {
        let mut read = sandbox.start(&format!("read s --cursor w --format {format}"));
        let head = BufReader::new(read.child().stdout.take().unwrap())
            .lines()
            .next();
        assert!(head.is_some());
        read.wait().ok();
    }
    sandbox
        .run("read s --cursor w -o no/such/folder")
        .fails_with(&["cannot write"]);
    assert_eq!(offset(&sandbox), Some(5));

    sandbox.run("read s --cursor w --limit 2 -o out.jsonl").ok();
    assert_eq!(
        fs::read_to_string(sandbox.path("out.jsonl")).unwrap(),
        numbered(5..7)
    );
    assert_eq!(offset(&sandbox), Some(7));
}

#[test]
fn a_follower_moves_its_cursor_as_it_writes_and_not_past_a_closed_pipe() {
    let sandbox = Sandbox::new();
    let _server = Server::start(&sandbox, "");
    sandbox.fill("s", 1);
    let mut follower = sandbox.start("read s --cursor w --follow");
    eventually("the cursor moves", || offset(&sandbox) == Some(10));
    drop(follower.child().stdout.take());
    sandbox.pipe("push s", numbered(10..20)).ok();
    follower.wait().ok();
    assert_eq!(offset(&sandbox), Some(10));

    let mut follower = sandbox.start("read s --cursor w --follow --where n=12");
    eventually("it passes what does not match", || {
        offset(&sandbox) == Some(20)
    });
    follower.signal("INT");
    assert_eq!(follower.wait().ok(), numbered(12..13));
}

#[test]
fn a_followed_file_moves_the_cursor_only_once_it_has_its_name() {
    let sandbox = Sandbox::new();
    let _server = Server::start(&sandbox, "");
    sandbox.fill("s", 1);
    let follow = |drafts: usize| -> Running {
        let follower = sandbox.start("read s --cursor w --follow -o out.jsonl");
        eventually("the draft has the records", || {
            let files = fs::read_dir(sandbox.path("")).unwrap();
            let texts = files.filter_map(|file| fs::read_to_string(file.unwrap().path()).ok());
            texts.filter(|text| *text == numbered(0..10)).count() == drafts
        });
        follower
    };
    drop(follow(1));
    assert_eq!(offset(&sandbox), None);
    let mut follower = follow(2);
    follower.signal("INT");
    follower.wait().ok();
    assert_eq!(offset(&sandbox), Some(10));
}

#[test]
fn a_follower_whose_cursor_another_has_moved_stops_and_leaves_it_there() {
    let sandbox = Sandbox::new();
    let _server = Server::start(&sandbox, "");
    sandbox.fill("s", 1);
    let follower = sandbox.start("read s --cursor w --follow");
    eventually("the cursor moves", || offset(&sandbox) == Some(10));
    sandbox.run("cursors s --set w 2").ok();
    sandbox.pipe("push s", numbered(10..11)).ok();
    follower.wait().fails_with(&["is at offset 2, not 10"]);
    assert_eq!(offset(&sandbox), Some(2));
}

#[test]
fn the_slower_of_two_readers_fails_and_leaves_the_cursor_where_the_other_put_it() {
    let sandbox = Sandbox::new();
    let _server = Server::start(&sandbox, "");
    sandbox.pipe("push s", numbered(0..200_000)).ok();
    // A new cursor that the other takes further, one that it takes as far, and one that exists.
    for (name, limit, moved_to) in [
        ("b", 60_000, 60_000),
        ("a", 50_000, 50_000),
        ("a", 50_000, 100_000),
    ] {
        let mut slow = sandbox.start(&format!("read s --cursor {name} --limit 50000"));
        let mut output = BufReader::new(slow.child().stdout.take().unwrap()).lines();
        output.next().unwrap().unwrap();
        let quick = format!("read s --cursor {name} --limit {limit}");
        sandbox.run(&quick).ok();
        assert_eq!(output.count(), 49_999);
        slow.wait()
            .fails_with(&[&format!("is at offset {moved_to}")]);
        assert_eq!(offset(&sandbox), Some(moved_to));
    }

    sandbox.run("trim s --before 199990").ok();
    let read = sandbox.run("read s --cursor 0 --limit 2");
    assert_eq!(read.ok(), numbered(199_990..199_992));
    assert_eq!(offset(&sandbox), Some(199_992));
}

#[test]
fn a_flush_takes_cursors_to_the_bucket_where_they_are_read_but_not_moved() {
    let sandbox = Sandbox::new();
    sandbox.fill("s", 1);
    sandbox.run("cursors s --set w 8").ok();
    sandbox.run("flush").ok();
    let read = sandbox.run("read s --cursor w --bucket-only");
    assert_eq!(read.says(&["warning", "stays"]).ok(), numbered(8..10));
    (sandbox.run("cursors s --set w 1 --bucket-only")).is_wrong_usage(&["--bucket-only"]);
    sandbox
        .run("recover --dir new --bucket bucketlog-data/objects")
        .ok();
    for place in ["--bucket-only", "--dir new"] {
        let table = sandbox.run(&format!("cursors s {place}"));
        assert_eq!(table.ok(), "NAME  OFFSET  LAG\nw          8    2\n");
    }
}

#[test]
fn flags_that_do_not_go_with_a_cursor_are_wrong_usage() {
    let sandbox = Sandbox::new();
    for (line, says) in [
        ("read s --cursor w --offset 1", "--offset"),
        ("read s --cursor w --last 1", "--last"),
        ("read s --cursor w --desc", "--desc"),
        ("read s --cursor w --until 5m", "--until"),
        ("cursors s --set w", "--set"),
        ("cursors s --set w one", "not an offset"),
        ("cursors s --set w 1 --set v 1", "--set"),
        ("cursors s --set w 1 --delete w", "--delete"),
    ] {
        sandbox.run(line).is_wrong_usage(&[says]);
    }
    sandbox
        .run("read s --cursor W")
        .fails_with(&["not a cursor name"]);
}
