//! The command on a bucket that hangs, or whose server overwrites.

use bucketlog_s3::test_server::{Fault, TestServer};

use crate::support::{Sandbox, numbered};

fn on(s3: &TestServer) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set(s3.env());
    sandbox.set([("BUCKETLOG_BUCKET", s3.address())]);
    sandbox
}

#[test]
fn on_a_server_that_ignores_the_condition_only_an_established_writer_goes_on() {
    let s3 = TestServer::start().unwrap();
    let sandbox = on(&s3);
    sandbox.fill("events", 1);
    s3.ignore_conditions();

    (sandbox.pipe("push events --dir second", "{}")).fails_with(&["another writer"]);
    let elsewhere = format!("push events --dir third --bucket {}/third", s3.address());
    (sandbox.pipe(&elsewhere, "{}")).fails_with(&["If-None-Match"]);

    let pushed = sandbox.pipe("push events", numbered(10..20));
    pushed.says(&["NOT SAFE", "If-None-Match"]).ok();
    assert_eq!(sandbox.run("read events").ok(), numbered(0..20));
}

#[test]
fn a_push_that_need_not_flush_gives_up_on_a_backlog_with_one_warning() {
    let s3 = TestServer::start().unwrap();
    let sandbox = on(&s3);
    sandbox.fill("events", 1);
    s3.fail_writes(Some(Fault::Silence));
    for store in ["events", "other"] {
        let pushed = sandbox.pipe(
            &format!("push {store} --no-flush --flush-bytes 1"),
            numbered(10..20),
        );
        pushed.says(&["without waiting", "nothing is lost"]).ok();
        assert_eq!(
            pushed.stderr.matches("warning").count(),
            1,
            "{}",
            pushed.stderr
        );
    }
    s3.fail_writes(None);
    sandbox.run("flush").ok();
    assert_eq!(
        sandbox.run("read events --bucket-only").ok(),
        numbered(0..20)
    );
}
