//! A primary and its synchronous standby, of a test's own.

use std::{
    fs::{self, Permissions},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::Command,
};

use tempfile::TempDir;

use super::{psql, variable};
use crate::support::{Ran, eventually};

/// A primary that loses a process stays down, as if its machine had gone. It also has
/// `synchronous_commit` off, so only a node's own setting makes a push wait for the standby.
const PRIMARY: &str =
    "-c synchronous_standby_names=walreceiver -c synchronous_commit=off -c restart_after_crash=off";

pub struct Pair {
    folder: TempDir,
    ports: [u16; 2],
    /// The primary's process that sends its log to the standby.
    sender: Option<String>,
}

impl Pair {
    pub fn start() -> Self {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let mut pair = Self {
            folder: tempfile::tempdir().unwrap(),
            ports: free.map(|listener| listener.local_addr().unwrap().port()),
            sender: None,
        };
        // The servers may run as another user.
        fs::set_permissions(&pair.folder, Permissions::from_mode(0o777)).unwrap();
        let [primary, standby] = pair.ports;
        pair.run("initdb -D primary -U bucketlog --auth=trust -E UTF8 --no-locale --no-sync");
        pair.start_server("primary", primary, PRIMARY);
        pair.run(&format!(
            "pg_basebackup -D standby -h 127.0.0.1 -p {primary} -U bucketlog \
             --write-recovery-conf --checkpoint=fast --no-sync"
        ));
        pair.start_server("standby", standby, "");
        let sender = "SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync'";
        eventually("the standby is synchronous", || {
            pair.sender = psql(&pair.url(), sender).lines().next().map(str::to_owned);
            pair.sender.is_some()
        });
        pair
    }

    /// Names both servers, the primary first.
    pub fn url(&self) -> String {
        let [primary, standby] = self.ports;
        format!("postgres://bucketlog@127.0.0.1:{primary},127.0.0.1:{standby}/postgres")
    }

    /// From now on, nothing that the primary writes reaches the standby.
    pub fn cut_replication(&self) {
        assert!(signal(self.sender.as_ref().unwrap(), "-STOP"));
    }

    pub fn crash_primary(&mut self) {
        assert!(signal(&self.sender.take().unwrap(), "-KILL"));
        eventually("the primary is down", || {
            !self.folder.path().join("primary/postmaster.pid").exists()
        });
    }

    pub fn promote_standby(&self) {
        self.run("pg_ctl promote -D standby --timeout=300");
    }

    fn start_server(&self, name: &str, port: u16, settings: &str) {
        let mut start = self.command(&format!("pg_ctl start -D {name} -l {name}.log -t 300 -o"));
        // Only the primary's processes are lost, and never this machine's disk, so syncs prove nothing.
        start.arg(format!("-h 127.0.0.1 -p {port} -k '' -F {settings}"));
        Ran::from(start.output().unwrap()).ok();
    }

    fn run(&self, line: &str) {
        Ran::from(self.command(line).output().unwrap()).ok();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(variable("BUCKETLOG_TEST_POSTGRES_RUN"));
        command.args(line.split(' ')).current_dir(&self.folder);
        command
    }
}

impl Drop for Pair {
    fn drop(&mut self) {
        for name in ["primary", "standby"] {
            // This fails only if the server is not running.
            let stop = format!("pg_ctl stop -D {name} --mode=immediate");
            self.command(&stop).output().ok();
        }
    }
}

fn signal(process: &str, signal: &str) -> bool {
    let kill = format!("kill {signal} {process}");
    let status = Command::new("sh").args(["-c", &kill]).status();
    status.unwrap().success()
}
