//! `read --follow`, while the database goes away.

use std::{
    io::{BufRead, BufReader},
    ops::Range,
    process::Command,
    thread,
    time::Duration,
};

use super::{Database, variable};
use crate::support::{Ran, Running, Sandbox, numbered};

/// Store `a` with the records 0 to 10.
fn sandbox(database: &Database) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set([("BUCKETLOG_POSTGRES", &database.url)]);
    (sandbox.pipe("push a --bucket objects", numbered(0..10))).ok();
    sandbox
}

/// Gives a check that these are the next records that `follower` prints.
fn output_of(follower: &mut Running) -> impl FnMut(Range<u64>) + use<> {
    let mut lines = BufReader::new(follower.child().stdout.take().unwrap()).lines();
    move |numbers| {
        let next = lines.by_ref().take(numbers.clone().count());
        let next = String::from_iter(next.map(|line| line.unwrap() + "\n"));
        assert!(next == numbered(numbers.clone()), "{numbers:?} differ");
    }
}

/// The database is down until this is dropped.
struct Outage;

impl Outage {
    fn begin(mode: &str) -> Self {
        Ran::from(pg_ctl().args(["stop", "--mode", mode]).output().unwrap()).ok();
        Self
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        pg_ctl().arg("start").output().unwrap();
    }
}

fn pg_ctl() -> Command {
    Command::new(variable("BUCKETLOG_TEST_POSTGRES_CTL"))
}

/// More than a pipe holds, so that a follower is in the middle of them until its output is read.
const BACKLOG: u64 = 200_000;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_gets_each_record_once_through_restarts_of_the_database() {
    let database = Database::new("restarts");
    let sandbox = sandbox(&database);
    let mut follower = sandbox.start(&format!(
        "read a --follow --last 5 --limit {} --retry-for 10m",
        5 + 2 * BACKLOG + 10
    ));
    let (mut prints, mut count) = (output_of(&mut follower), 10);
    prints(5..10);

    for mode in ["immediate", "fast"] {
        let backlog = count..count + BACKLOG;
        (sandbox.pipe("push a --no-flush", numbered(backlog.clone()))).ok();
        prints(count..count + 1);
        let outage = Outage::begin(mode);
        thread::scope(|scope| {
            scope.spawn(|| prints(count + 1..backlog.end));
            thread::sleep(Duration::from_secs(1));
            drop(outage);
        });
        count = backlog.end;
    }

    database.restart("fast");
    sandbox.pipe("push a", numbered(count..count + 20)).ok();
    prints(count..count + 10);
    follower.wait().ok();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_gives_up_on_a_database_that_stays_away() {
    let database = Database::new("outage");
    let sandbox = sandbox(&database);
    (sandbox.pipe("push a --no-flush", numbered(10..BACKLOG))).ok();
    let mut follower = sandbox.start("read a --follow --retry-for 300ms");
    let mut output = BufReader::new(follower.child().stdout.take().unwrap()).lines();
    let _first_ten_and_one_of_the_backlog = output.nth(10);

    let _outage = Outage::begin("fast");
    let next = 11 + output.count();
    let advice = format!("the next offset is {next}");
    follower.wait().fails_with(&["--retry-for", &advice]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_follower_waits_for_the_first_store_of_a_database_and_ends_when_that_is_closed() {
    let database = Database::new("waiting");
    let mut waiter = Sandbox::new();
    waiter.set([("BUCKETLOG_POSTGRES", &database.url)]);
    let mut follower = waiter.start("read a --follow --wait");
    thread::sleep(Duration::from_millis(300));
    let sandbox = sandbox(&database);
    output_of(&mut follower)(0..10);
    sandbox.run("close a").ok();
    follower.wait().ok();
}
