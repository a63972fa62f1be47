//! `merge`, as a command, through a server, and beside a writer and readers.

use std::{
    env, fs,
    io::{Read, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use serde_json::json;

use super::Server;
use crate::support::{Sandbox, eventually, numbered};

const PUSH: &str = "POST /v1/stores/a/records";

#[test]
fn merge_says_what_it_did_and_names_damage_with_or_without_a_server() {
    for has_server in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.run("merge").says(&["no objects"]).ok();
        let _server = has_server.then(|| Server::start(&sandbox, ""));
        sandbox.fill("a", 3);
        sandbox.fill("b", 5);
        sandbox.run("merge c").fails_with(&["no store named c"]);
        sandbox
            .run("merge a --bucket-only")
            .is_wrong_usage(&["--bucket-only"]);
        assert_eq!(
            sandbox
                .run("merge a --json")
                .says(&["merged 3 objects of a into 1"])
                .json(),
            json!([{"name": "a", "removed": 3, "written": 1, "findings": []}])
        );
        assert_eq!(sandbox.run("read a --bucket-only").ok(), numbered(0..30));

        fs::write(sandbox.object("b", 20), "damaged").unwrap();
        let ran = sandbox.run("merge");
        ran.says(&[
            "merged 4 objects of b into 2",
            "left 1 damaged or missing object",
        ]);
        assert!(
            ran.status == Some(1) && ran.stdout.contains("b/00000000000000000021-"),
            "{ran:?}"
        );
        assert_eq!(fs::read(sandbox.object("b", 20)).unwrap(), b"damaged");
    }
}

#[test]
fn a_merge_spans_no_more_than_a_tenth_of_the_retention_that_it_is_told() {
    let sandbox = Sandbox::new();
    for n in 0..2 {
        sandbox.pipe("push a", numbered(n..n + 1)).ok();
        thread::sleep(Duration::from_secs(1));
    }
    assert_eq!(
        sandbox.run("merge --retain 9s --json").json()[0]["removed"],
        0
    );
    assert_eq!(sandbox.run("merge --json").json()[0]["removed"], 2);
}

#[test]
fn a_rule_merges_at_a_flush_where_no_server_runs() {
    let mut sandbox = Sandbox::new();
    sandbox.write("rules.toml", "[[stores]]\nmatch = 'a'\nmerge = true");
    sandbox.set([("BUCKETLOG_CONFIG", "rules.toml")]);
    sandbox.fill("a", 9);
    assert_eq!(sandbox.info("a")["objects"], 2);
    assert_eq!(sandbox.run("read a").ok(), numbered(0..90));
}

#[test]
fn many_tiny_objects_merge_beside_a_writer_and_readers() {
    merge_under_load(&Sandbox::new());
}

/// `BUCKETLOG_TEST_OBJECTS` sets the number of objects.
pub fn merge_under_load(sandbox: &Sandbox) {
    let objects = env::var("BUCKETLOG_TEST_OBJECTS").map_or(600, |count| count.parse().unwrap());
    let server = Server::start(sandbox, "--flush-bytes 1 --bucket objects");
    for n in 0..objects {
        assert_eq!(server.call(PUSH, "", &numbered(n..n + 1)).0, 200);
    }
    server.call("POST /v1/flush", "", "");
    assert_eq!(server.terminate(), Some(0));
    let before = gets_of_a_full_read(sandbox, objects);
    assert!(before >= objects, "{before}");

    let (server, is_merged) = (Server::start(sandbox, ""), AtomicBool::new(false));
    let mut count = objects;
    thread::scope(|scope| {
        let reader = |flags: &'static str| {
            let is_merged = &is_merged;
            scope.spawn(move || {
                let mut is_last = false;
                while !std::mem::replace(&mut is_last, is_merged.load(Relaxed)) {
                    let ran = sandbox.run(&format!("read a {flags}"));
                    let lines = ran.ok().lines().count() as u64;
                    assert!(
                        lines >= objects && ran.ok() == numbered(0..lines),
                        "{flags}"
                    );
                }
            })
        };
        reader("");
        reader("--bucket-only --bucket objects");
        let merging = scope.spawn(|| sandbox.run("merge a"));
        while !merging.is_finished() {
            assert_eq!(server.call(PUSH, "", &numbered(count..count + 1)).0, 200);
            count += 1;
            if count.is_multiple_of(20) {
                server.call("POST /v1/flush", "", "");
            }
        }
        is_merged.store(true, Relaxed);
        merging.join().unwrap().ok();
    });
    // The writer's own objects.
    sandbox.run("flush").ok();
    sandbox.run("merge").ok();
    sandbox.run("verify").ok();
    assert_eq!(server.terminate(), Some(0));

    let left = fs::read_dir(sandbox.path("objects/a")).unwrap().count();
    let after = gets_of_a_full_read(sandbox, count);
    println!("{objects} objects became {left}, and a read's {before} GETs {after}");
    assert!(left <= 3 && after * 100 <= before);
}

/// By a new server, whose caches are empty.
fn gets_of_a_full_read(sandbox: &Sandbox, count: u64) -> u64 {
    let server = Server::start(sandbox, "");
    let requests = |operation: &str| {
        let (mut socket, mut metrics) = (server.connect(), String::new());
        socket
            .write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
            .unwrap();
        socket.read_to_string(&mut metrics).unwrap();
        let name = format!("bucketlog_bucket_requests_total{{operation=\"{operation}\"}} ");
        let value = metrics.lines().find_map(|line| line.strip_prefix(&name));
        value.unwrap().parse::<f64>().unwrap() as u64
    };
    eventually("the server has greeted its bucket", || requests("put") > 0);
    let before = requests("get");
    let read = Sandbox::new().run(&format!("read a --url http://{}", server.address));
    assert_eq!(read.ok(), numbered(0..count));
    requests("get") - before
}
