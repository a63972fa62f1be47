//! Three nodes on one database and one bucket, while all that can fail does.

use std::{thread, time::Duration};

use super::{
    Database,
    clients::Clients,
    load::{self, pushes_go_on},
    nodes::{NODES, Nodes},
};
use crate::support::eventually;

const HELD_LEASES: &str = "
    SELECT lock || ' ' || token FROM bucketlog.leases
    WHERE lock LIKE 'persist/%' AND expires_at > bucketlog.now_ms()";

#[test]
#[ignore = "needs PostgreSQL and MinIO"]
fn every_acknowledged_record_is_there_once_after_kills_a_pause_and_restarts() {
    let database = Database::new("cluster");
    load::survives(&database, |nodes, stores| {
        cause_failures(&database, nodes, stores)
    });
}

fn cause_failures(database: &Database, nodes: &Nodes, stores: &[Clients]) {
    pushes_go_on(stores);

    let (killed, batch) = pause_one_while_it_persists(database, nodes);
    nodes.kill(killed);
    wait_until_persisted(database, &batch);
    pushes_go_on(stores);
    nodes.start();

    let (paused, batch) = pause_one_while_it_persists(database, nodes);
    wait_until_persisted(database, &batch);
    pushes_go_on(stores);
    nodes.signal(paused, "CONT");
    pushes_go_on(stores);

    (0..NODES).for_each(|node| nodes.kill(node));
    nodes.start();
    pushes_go_on(stores);

    // The first is a crash, from which the server recovers by its log.
    for mode in ["immediate", "fast"] {
        database.restart(mode);
        pushes_go_on(stores);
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
