//! `--postgres`, against the servers that `cargo xtask postgres` starts.

mod clients;
mod cluster;
mod commands;
mod failover;
mod following;
mod load;
mod nodes;
mod pair;

use std::{env, process::Command};

use parking_lot::{Mutex, MutexGuard};

use crate::support::Ran;

/// One test restarts the server, so they take turns.
static SERVER: Mutex<()> = Mutex::new(());

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("{name} is not set: use `cargo xtask postgres`"))
}

/// A new, empty database.
pub struct Database {
    name: String,
    pub url: String,
    _turn: MutexGuard<'static, ()>,
}

impl Database {
    pub fn new(test: &str) -> Self {
        Self::on(&variable("BUCKETLOG_TEST_POSTGRES"), test)
    }

    fn on(server: &str, test: &str) -> Self {
        let turn = SERVER.lock();
        let name = format!("{test}_{}", std::process::id());
        psql(server, &format!("CREATE DATABASE {name}"));
        Self {
            url: format!("{}/{name}", server.rsplit_once('/').unwrap().0),
            name,
            _turn: turn,
        }
    }

    /// One line for each row.
    fn query(&self, sql: &str) -> Vec<String> {
        psql(&self.url, sql).lines().map(str::to_owned).collect()
    }

    fn restart(&self, mode: &str) {
        let mut pg_ctl = Command::new(variable("BUCKETLOG_TEST_POSTGRES_CTL"));
        Ran::from(pg_ctl.args(["restart", "--mode", mode]).output().unwrap()).ok();
    }
}

fn psql(url: &str, sql: &str) -> String {
    let output = Command::new("psql").args(["-XAtc", sql, url]).output();
    Ran::from(output.unwrap()).ok().to_owned()
}
