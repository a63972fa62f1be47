//! Three nodes on one database and one bucket, while all that can fail does.

use std::{env, path::Path, sync::atomic::Ordering::SeqCst, thread, time::Duration};

use futures_util::future::join_all;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::{
    Database,
    clients::Clients,
    nodes::{NODES, Nodes},
    variable,
};
use crate::support::{Ran, Sandbox, eventually};

const HELD_LEASES: &str = "
    SELECT lock || ' ' || token FROM bucketlog.leases
    WHERE lock LIKE 'persist/%' AND expires_at > bucketlog.now_ms()";

#[test]
#[ignore = "needs PostgreSQL and MinIO"]
fn every_acknowledged_record_is_there_once_after_kills_a_pause_and_restarts() {
    let database = Database::new("cluster");
    let directory = tempfile::tempdir().unwrap();
    let new_sandbox = || sandbox(&database, directory.path());
    let nodes = Nodes::new(new_sandbox);
    nodes.start();
    let stores = ["orders", "visits"].map(|store| Clients::new(store, &nodes));

    let (runtime, done) = (Runtime::new().unwrap(), CancellationToken::new());
    thread::scope(|scope| {
        let _also_on_failure = done.clone().drop_guard();
        let all_clients = || join_all(stores.iter().map(Clients::run));
        let (runtime, done) = (&runtime, &done);
        scope.spawn(move || runtime.block_on(done.run_until_cancelled(all_clients())));
        cause_failures(&database, &nodes, &stores);
        wind_down(&stores);
    });

    let expected = stores.map(|clients| (clients.store, runtime.block_on(check(&clients))));
    assert!(!nodes.stop().contains("secret"), "a password was logged");
    let sandbox = new_sandbox();
    sandbox.run("verify").ok();
    assert_eq!(
        database.query("SELECT count(*) FROM bucketlog.chunks"),
        ["0"]
    );
    for (store, records) in expected {
        let mut from_bucket = sandbox.command(&format!("read {store} --bucket-only"));
        let output = from_bucket
            .env_remove("BUCKETLOG_POSTGRES")
            .output()
            .unwrap();
        assert!(Ran::from(output).ok() == records);
    }
}

/// A build without S3 shares `directory`.
fn sandbox(database: &Database, directory: &Path) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let bucket = if cfg!(feature = "aws") {
        sandbox.set(env::vars().filter(|(name, _)| name.starts_with("AWS_")));
        format!("{}/{}", variable("BUCKETLOG_TEST_S3"), database.name)
    } else {
        directory.display().to_string()
    };
    sandbox.set([
        ("BUCKETLOG_POSTGRES", &database.url),
        ("BUCKETLOG_BUCKET", &bucket),
    ]);
    sandbox
}

fn cause_failures(database: &Database, nodes: &Nodes, stores: &[Clients]) {
    let pushes_go_on = || {
        for clients in stores {
            let enough = clients.acknowledged.lock().len() + 200;
            eventually("pushes go on", || {
                clients.acknowledged.lock().len() >= enough
            });
        }
    };
    pushes_go_on();

    let (killed, batch) = pause_one_while_it_persists(database, nodes);
    nodes.kill(killed);
    wait_until_persisted(database, &batch);
    pushes_go_on();
    nodes.start();

    let (paused, batch) = pause_one_while_it_persists(database, nodes);
    wait_until_persisted(database, &batch);
    pushes_go_on();
    nodes.signal(paused, "CONT");
    pushes_go_on();

    (0..NODES).for_each(|node| nodes.kill(node));
    nodes.start();
    pushes_go_on();

    // The first is a crash, from which the server recovers by its log.
    for mode in ["immediate", "fast"] {
        database.restart(mode);
        pushes_go_on();
    }
}

/// Gives the node, and the batch whose lease has stayed held since it was paused.
fn pause_one_while_it_persists(database: &Database, nodes: &Nodes) -> (usize, String) {
    let (mut node, mut stuck) = (0, None);
    eventually("a node is caught in the middle of a persist", || {
        node = (node + 1) % NODES;
        nodes.signal(node, "STOP");
        let mut held = database.query(HELD_LEASES);
        // A live node holds its lease for up to 3 s too, while it waits for the paused one's locks.
        for _ in 0..4 {
            if !held.is_empty() {
                thread::sleep(Duration::from_secs(1));
                let still = database.query(HELD_LEASES);
                held.retain(|lease| still.contains(lease));
            }
        }
        stuck = held.pop();
        if stuck.is_none() {
            nodes.signal(node, "CONT");
        }
        stuck.is_some()
    });
    (node, stuck.unwrap())
}

/// Waits for the lease to end, and for the batch to leave the buffer.
fn wait_until_persisted(database: &Database, lease: &str) {
    let [_, store, _, end, _] = Vec::from_iter(lease.split(['/', '-', ' ']))[..] else {
        panic!("{lease} is not the lease of a batch");
    };
    let emptied = format!("SELECT emptied >= {end} FROM bucketlog.stores WHERE name = '{store}'");
    eventually("another node finishes the persist", || {
        database.query(&emptied) == ["t"]
            && !database.query(HELD_LEASES).iter().any(|held| held == lease)
    });
}

fn wind_down(stores: &[Clients]) {
    for clients in stores {
        clients.winding_down.store(true, SeqCst);
    }
    for clients in stores {
        eventually("each last push is answered", || {
            clients.producing.load(SeqCst) == 0
        });
        let count = clients.acknowledged.lock().len();
        eventually("the followers catch up", || {
            (clients.followed.iter()).all(|lines| lines.lock().lines().count() >= count)
        });
    }
}

/// Gives the store's records.
async fn check(clients: &Clients<'_>) -> String {
    let mut acknowledged = clients.acknowledged.lock().clone();
    acknowledged.sort();
    let offsets = acknowledged.iter().map(|(offset, _)| *offset);
    assert!(
        offsets.eq(0..acknowledged.len() as u64),
        "offsets have a gap or a twin"
    );
    let records = String::from_iter(acknowledged.into_iter().map(|(_, line)| line));
    for node in 0..NODES {
        assert!(
            clients.read_from(node).await == records,
            "node {node} has other records"
        );
        let followed = clients.followed[node].lock().clone();
        assert!(followed == records, "follower {node} got other records");
    }
    records
}
