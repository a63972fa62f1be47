//! Clients on three nodes while something fails, and the check of what they were told.

use std::{env, path::Path, sync::atomic::Ordering::SeqCst, thread};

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

/// Every acknowledged record must be there once, at its offset, after `cause_failures`.
pub fn survives(database: &Database, cause_failures: impl FnOnce(&Nodes, &[Clients])) {
    let directory = tempfile::tempdir().unwrap();
    let new_sandbox = || sandbox(database, directory.path());
    let nodes = Nodes::new(new_sandbox);
    nodes.start();
    let stores = ["orders", "visits"].map(|store| Clients::new(store, &nodes));

    let (runtime, done) = (Runtime::new().unwrap(), CancellationToken::new());
    thread::scope(|scope| {
        let _also_on_failure = done.clone().drop_guard();
        let all_clients = || join_all(stores.iter().map(Clients::run));
        let (runtime, done) = (&runtime, &done);
        scope.spawn(move || runtime.block_on(done.run_until_cancelled(all_clients())));
        cause_failures(&nodes, &stores);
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

pub fn pushes_go_on(stores: &[Clients]) {
    for clients in stores {
        let enough = clients.acknowledged.lock().len() + 200;
        eventually("pushes go on", || {
            clients.acknowledged.lock().len() >= enough
        });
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
