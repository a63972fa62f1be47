use std::{
    sync::{
        RwLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    thread,
};

use super::{Server, call};
use crate::support::{Sandbox, eventually};

const PRODUCERS: usize = 64;
const KILLS: usize = 20;

/// Small batches, so that the kills also fall in the middle of uploads.
const FLAGS: &str = "--flush-bytes 8KiB --lease 1s";

struct Shared {
    /// Locked from a kill to the restart, so that nobody connects to a port that is no longer ours.
    server: RwLock<Server>,
    acknowledged: AtomicU64,
    retries: AtomicU64,
    done: AtomicBool,
}

/// Pushes until told to stop, and gives each body with the offset that it was promised.
fn produce(shared: &Shared, id: usize) -> Vec<(u64, String)> {
    let mut pushes = Vec::new();
    while !shared.done.load(SeqCst) {
        let seq = pushes.len();
        let headers = format!("Producer-Id: p{id}\r\nProducer-Seq: {seq}\r\n");
        let record = |part| format!("{{\"id\":{id},\"seq\":{seq},\"part\":{part}}}\n");
        let body: String = (0..=seq % 3).map(record).collect();
        let (status, receipt) = loop {
            let socket = shared.server.read().unwrap().connect();
            match call(socket, "POST /v1/stores/events/records", &headers, &body) {
                Ok(reply) => break reply,
                Err(_) => shared.retries.fetch_add(1, SeqCst),
            };
        };
        assert_eq!(status, 200, "{receipt}");
        shared.acknowledged.fetch_add(1, SeqCst);
        pushes.push((receipt["offset"].as_u64().unwrap(), body));
    }
    pushes
}

fn keep_killing(shared: &Shared, sandbox: &Sandbox) {
    for _ in 0..KILLS {
        let enough = shared.acknowledged.load(SeqCst) + 200;
        eventually("pushes go on", || {
            shared.acknowledged.load(SeqCst) >= enough
        });
        let mut server = shared.server.write().unwrap();
        server.process.child().kill().unwrap();
        server.process.child().wait().unwrap();
        *server = Server::start(sandbox, FLAGS);
    }
}

#[test]
fn retrying_producers_leave_every_record_exactly_once_over_many_kills() {
    let sandbox = Sandbox::new();
    let shared = Shared {
        server: RwLock::new(Server::start(&sandbox, FLAGS)),
        acknowledged: AtomicU64::new(0),
        retries: AtomicU64::new(0),
        done: AtomicBool::new(false),
    };
    let mut pushes: Vec<_> = thread::scope(|scope| {
        let (shared, sandbox) = (&shared, &sandbox);
        let spawn = |id| scope.spawn(move || produce(shared, id));
        let producers: Vec<_> = (0..PRODUCERS).map(spawn).collect();
        let killed = scope.spawn(|| keep_killing(shared, sandbox)).join();
        shared.done.store(true, SeqCst);
        killed.unwrap();
        let joined = producers.into_iter().map(|producer| producer.join());
        joined.flat_map(Result::unwrap).collect()
    });
    assert!(shared.retries.load(SeqCst) >= KILLS as u64);
    let server = shared.server.into_inner().unwrap();
    assert_eq!(server.terminate(), Some(0), "{}", super::log(&sandbox));

    pushes.sort();
    let mut count = 0;
    for (offset, body) in &pushes {
        assert_eq!(*offset, count, "{body}");
        count += body.lines().count() as u64;
    }
    let expected: String = pushes.into_iter().map(|(_, body)| body).collect();
    assert!(sandbox.run("read events --bucket-only").ok() == expected);
    sandbox.run("verify").ok();
}
