//! Reads from a server on another machine are compressed.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::{client_of, lines_of, relay::Relay};
use crate::{
    serve::Server,
    support::{Sandbox, numbered},
};

const TOKEN: &str = "a-token-for-writers";

/// A client that takes the server for a distant one. The name is never looked up, since all
/// requests go to the relay as their proxy.
fn distant_client(relay: &Relay) -> Sandbox {
    let mut client = client_of("records.invalid");
    client.set([("HTTP_PROXY", format!("http://{}", relay.address))]);
    client.set([("BUCKETLOG_TOKEN", TOKEN)]);
    client
}

/// A relay that hangs up after `limit` bytes, and notes whether a reply had that `coding`.
fn watching(server: &Server, coding: &str, limit: usize) -> (Relay, Arc<AtomicBool>) {
    let (header, seen) = (format!("content-encoding: {coding}"), Arc::default());
    let noted = Arc::<AtomicBool>::clone(&seen);
    let relay = Relay::to(&server.address, move |returned| {
        let found = memchr::memmem::find(returned, header.as_bytes());
        noted.fetch_or(found.is_some(), SeqCst);
        returned.len() > limit
    });
    (relay, seen)
}

#[test]
fn a_distant_read_is_compressed_and_resumes_exactly_and_a_local_one_is_plain() {
    let host = Sandbox::new();
    host.pipe("push s", numbered(0..300_000)).ok();
    let server = Server::start(&host, &format!("--write-token {TOKEN}"));
    let (relay, was_compressed) = watching(&server, "zstd", 30_000);

    let local = client_of(&relay.address).run(&format!("read s --limit 500 --token {TOKEN}"));
    assert!(local.ok() == numbered(0..500) && !was_compressed.load(SeqCst));

    let connections = relay.connections();
    assert!(distant_client(&relay).run("read s").ok() == numbered(0..300_000));
    assert!(was_compressed.load(SeqCst));
    assert!(relay.connections() > connections + 1);
}

#[test]
fn a_distant_follower_gets_each_record_at_once() {
    let host = Sandbox::new();
    let server = Server::start(&host, &format!("--write-token {TOKEN}"));
    host.pipe("push s", "{}").ok();
    let (relay, was_compressed) = watching(&server, "gzip", usize::MAX);
    let client = distant_client(&relay);
    let mut follower = client.start("read s --follow --offset 1");
    let mut lines = lines_of(&mut follower);
    for pushed in [0..1, 1..5000, 5000..5001].map(numbered) {
        host.pipe("push s", &pushed).ok();
        for line in pushed.lines() {
            assert_eq!(lines.next().unwrap().unwrap(), line);
        }
    }
    assert!(was_compressed.load(SeqCst));
}
