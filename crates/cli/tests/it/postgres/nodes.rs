//! Three `serve` processes, each in a directory of its own.

use std::{fs, thread};

use parking_lot::Mutex;

use crate::{serve::Server, support::Sandbox};

pub const NODES: usize = 3;

/// Tiny batches keep the nodes persisting all the time.
const FLAGS: &str = "--flush-bytes 4KiB --flush-age 1s --lease 8s";

pub struct Nodes {
    servers: [Mutex<Option<Server>>; NODES],
    sandboxes: [Sandbox; NODES],
}

impl Nodes {
    pub fn new(sandbox: impl Fn() -> Sandbox) -> Self {
        Self {
            servers: Default::default(),
            sandboxes: std::array::from_fn(|_| sandbox()),
        }
    }

    /// Starts those that are not running, all at once.
    pub fn start(&self) {
        thread::scope(|scope| {
            for (server, sandbox) in self.servers.iter().zip(&self.sandboxes) {
                if server.lock().is_none() {
                    scope.spawn(move || {
                        let started = Server::start(sandbox, FLAGS);
                        *server.lock() = Some(started);
                    });
                }
            }
        });
    }

    pub fn signal(&self, node: usize, name: &str) {
        self.servers[node]
            .lock()
            .as_mut()
            .unwrap()
            .process
            .signal(name);
    }

    pub fn kill(&self, node: usize) {
        self.servers[node].lock().take();
    }

    /// Ends each with `SIGTERM`, and gives all that they logged.
    pub fn stop(self) -> String {
        let stop = |node: usize| {
            self.signal(node, "TERM");
            let ended = self.servers[node].lock().take().unwrap().process.wait();
            let log = fs::read_to_string(self.sandboxes[node].path("serve.log")).unwrap();
            assert_eq!(ended.status, Some(0), "{log}");
            log
        };
        (0..NODES).map(stop).collect()
    }

    /// The URL of a store's records on a node, unless that is dead.
    pub fn records_url(&self, node: usize, store: &str) -> Option<String> {
        let server = self.servers[node].lock();
        Some(format!(
            "http://{}/v1/stores/{store}/records",
            server.as_ref()?.address
        ))
    }
}
