//! Lost replies, broken reads and wrong addresses.

use std::{
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
};

use super::{client_of, relay::Relay};
use crate::{
    serve::Server,
    support::{Sandbox, eventually, numbered},
};

fn holds(returned: &[u8], text: &str) -> bool {
    memchr::memmem::find(returned, text.as_bytes()).is_some()
}

#[test]
fn a_push_whose_reply_is_lost_goes_in_once() {
    let host = Sandbox::new();
    let server = Server::start(&host, "--flush-bytes 1KiB");
    let replies = AtomicU64::new(0);
    let relay = Relay::to(&server.address, move |returned| {
        holds(returned, "{\"offset\":") && replies.fetch_add(1, SeqCst).is_multiple_of(2)
    });
    let pushed =
        client_of(&relay.address).pipe("push s --json --expect-offset 0", numbered(0..500));
    assert_eq!(pushed.ok(), "{\"offset\":0,\"count\":500}\n");
    assert!(relay.connections() > 4);
    assert_eq!(host.run("read s").ok(), numbered(0..500));
}

#[test]
fn a_first_push_whose_reply_is_lost_does_not_double_across_a_recovery() {
    let host = Sandbox::new();
    let server = Server::start(&host, "--bucket objects");
    let address = Arc::new(Mutex::new(server.address.clone()));
    let (current, successor) = (Arc::clone(&address), Arc::new(Mutex::new(None)));
    // The relay's thread never ends, so it must not keep the successor running.
    let (operator, successor) = (host.clone(), Arc::downgrade(&successor));
    let relay = Relay::to_current(
        move || Some(current.lock().unwrap().clone()),
        move |returned| {
            let successor = successor.upgrade().unwrap();
            let mut successor = successor.lock().unwrap();
            let is_cut = holds(returned, "\"count\":7") && successor.is_none();
            if is_cut {
                operator.run("flush").ok();
                operator.run("recover --dir new --bucket objects").ok();
                let new = successor.insert(Server::start(&operator, "--dir new"));
                address.lock().unwrap().clone_from(&new.address);
            }
            is_cut
        },
    );
    let pushed = client_of(&relay.address).pipe("push s", numbered(0..7));
    pushed.fails_with(&["all in or all out"]);
    let read = host.run("read s --bucket-only --bucket objects");
    assert_eq!(read.ok(), numbered(0..7));
    assert_eq!(host.info("s --dir new")["count"], 7);
    host.run("read s --dir new").ok();
}

#[test]
fn a_move_of_a_cursor_whose_reply_is_lost_is_not_taken_for_anothers() {
    let host = Sandbox::new();
    let server = Server::start(&host, "");
    host.fill("s", 1);
    host.run("cursors s --set w 2").ok();
    let relay = Relay::to(&server.address, |returned| {
        holds(returned, "\"offset\":10,\"lag\"")
    });
    let read = client_of(&relay.address).run("read s --cursor w");
    assert_eq!(read.ok(), numbered(2..10));
    assert_eq!(host.run("cursors s --json").json()[0]["lag"], 0);
}

#[test]
fn a_push_that_is_never_answered_has_an_unknown_outcome() {
    let host = Sandbox::new();
    let server = Server::start(&host, "");
    let relay = Relay::to(&server.address, |returned| holds(returned, "\"count\":7"));
    let client = client_of(&relay.address);
    client.write("file", numbered(0..7));
    client.run("push s file --retry-for 300ms").fails_with(&[
        "0 records went in, and the next 7 are all in or all out",
        "--skip 7 if they are in",
    ]);
    assert_eq!(host.run("read s").ok(), numbered(0..7));
}

#[test]
fn a_delete_whose_reply_is_lost_is_not_sent_again() {
    let host = Sandbox::new();
    let server = Server::start(&host, "");
    host.fill("s", 1);
    let relay = Relay::to(&server.address, |returned| {
        holds(returned, "{\"deleted\":true")
    });
    client_of(&relay.address)
        .run("delete s")
        .fails_with(&["may or may not"]);
}

#[test]
fn a_broken_read_resumes_at_its_offset() {
    let host = Sandbox::new();
    let server = Server::start(&host, "");
    host.pipe("push s", numbered(0..20_000)).ok();
    let relay = Relay::to(&server.address, |returned| returned.len() > 30_000);
    let read = client_of(&relay.address).run("read s --last 19000 --limit 18000");
    assert!(read.ok() == numbered(1000..19_000));
    assert!(relay.connections() > 5);
}

#[test]
fn a_broken_search_neither_repeats_nor_misses_a_match() {
    let host = Sandbox::new();
    let server = Server::start(&host, "");
    let record = |n: u64| format!("{{\"n\":{n},\"third\":{}}}\n", n % 3);
    host.pipe("push s", String::from_iter((0..9000).map(record)))
        .ok();
    host.pipe(
        "push s --no-flush",
        String::from_iter((9000..12_000).map(record)),
    )
    .ok();
    let matches = Vec::from_iter((0..12_000).filter(|n| n % 3 != 0).map(record));
    let newest_first = |count| String::from_iter(matches.iter().rev().take(count).cloned());
    for (flags, expected) in [
        ("--since 1h", matches.concat()),
        ("--last 7000 --limit 6000", matches[1000..7000].concat()),
        (
            "--last 7000 --limit 7000 --follow",
            matches[1000..].concat(),
        ),
        ("--desc", newest_first(8000)),
        ("--desc --last 7000", newest_first(7000)),
    ] {
        let relay = Relay::to(&server.address, |returned| returned.len() > 30_000);
        let read = client_of(&relay.address).run(&format!("read s --where third>0 {flags}"));
        assert!(read.ok() == expected, "{flags}");
        assert!(relay.connections() > 3);
    }
}

#[test]
fn a_broken_search_does_not_go_through_what_it_has_passed_again() {
    let host = Sandbox::new();
    let server = Server::start(&host, "");
    host.fill("s", 3);
    // Once the search has passed them, a trim takes the records, so searching them again would fail.
    let (trimmer, has_cut) = (client_of(&server.address), AtomicBool::new(false));
    let client = client_of(&server.address);
    let relay = Relay::to(&server.address, move |returned| {
        if holds(returned, "{\"n\":31}") && !has_cut.swap(true, SeqCst) {
            trimmer.run("trim s --before 30").ok();
            return true;
        }
        if holds(returned, "\r\n30\n\r\n") && trimmer.info("s")["count"] == 30 {
            trimmer.pipe("push s", numbered(30..32)).ok();
        }
        false
    });
    let line = format!(
        "read s --where n=31 --follow --limit 1 --url http://{}",
        relay.address
    );
    assert_eq!(client.run(&line).ok(), numbered(31..32));
    assert_eq!(client.info("s")["first_offset"], 30);
}

#[test]
fn a_read_that_fails_in_the_server_gives_the_reason() {
    let host = Sandbox::new();
    let _server = Server::start(&host, "");
    host.fill("s", 2);
    fs::remove_file(host.object("s", 10)).unwrap();
    for line in ["read s", "read s --where n<15"] {
        let read = host.run(line);
        read.fails_with(&["s/00000000000000000011-", "missing"]);
        assert_eq!(read.stdout, numbered(0..10));
    }
}

#[test]
fn an_address_that_is_no_server_of_ours_is_one_line() {
    let silent = Relay::refusing();
    client_of(&silent.address)
        .run("list --retry-for 0s")
        .fails_with(&["no answer", &silent.address]);
    let other = Relay::answering("HTTP/1.1 404 Not Found\r\ncontent-length: 2\r\n\r\nno");
    client_of(&other.address)
        .run("list")
        .fails_with(&["not bucketlog's", "404"]);

    for url in [
        "localhost:7430".to_owned(),
        format!("http://me:hunter2@{}", other.address),
    ] {
        let refused = Sandbox::new().run(&format!("list --url {url}"));
        refused.is_wrong_usage(&["http://127.0.0.1:7430"]);
        assert!(!refused.stderr.contains("hunter2"));
    }
}

/// It waits out the 40 seconds after which a client gives up on a silent server.
#[test]
#[ignore = "slow; CI runs it"]
fn slow_test_a_follower_leaves_a_server_that_is_paused_for_the_one_that_replaces_it() {
    let host = Sandbox::new();
    let mut old = Server::start(&host, "--buffer bucket --bucket objects");
    host.fill("s", 1);
    let (address, has_begun) = (
        Arc::new(Mutex::new(old.address.clone())),
        Arc::new(AtomicBool::new(false)),
    );
    let (current, begun) = (Arc::clone(&address), Arc::clone(&has_begun));
    let relay = Relay::to_current(
        move || Some(current.lock().unwrap().clone()),
        move |returned| {
            begun.fetch_or(holds(returned, "{\"n\":9}"), SeqCst);
            false
        },
    );
    let client = client_of(&relay.address);
    let follower = client.start("read s --follow --limit 12");
    eventually("the follower has the first records", || {
        has_begun.load(SeqCst)
    });

    old.process.signal("STOP");
    let new = Server::start(&host, "--buffer bucket --bucket objects --dir new");
    address.lock().unwrap().clone_from(&new.address);
    host.pipe("push s --dir new", numbered(10..12)).ok();
    assert_eq!(follower.wait().ok(), numbered(0..12));
}
