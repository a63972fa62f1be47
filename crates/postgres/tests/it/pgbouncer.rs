//! A PgBouncer of a test's own.

use std::{
    fs::{self, Permissions},
    net::{Ipv4Addr, SocketAddr},
    os::unix::fs::PermissionsExt,
    process::{Child, Command},
    time::Duration,
};

use tempfile::TempDir;
use tokio::{
    net::{TcpSocket, TcpStream},
    time::sleep,
};

use crate::support::{host_and_port, variable};

pub struct PgBouncer {
    /// Has no parameters.
    pub url: String,
    process: Child,
    _folder: TempDir,
}

impl PgBouncer {
    /// Stands before the database at `url`. `settings` are lines for its configuration file.
    pub async fn before(url: &str, settings: &str) -> Self {
        let url = url.split('?').next().unwrap();
        let (host, port) = host_and_port(url).split_once(':').unwrap();
        let login = url.split(['@', '/']).nth(2).unwrap();
        let (user, password) = login.split_once(':').unwrap();
        let own = free_address();

        let folder = tempfile::tempdir().unwrap();
        // It may run as another user.
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        let configuration = format!(
            "[databases]
             * = host={host} port={port}
             [pgbouncer]
             listen_addr = 127.0.0.1
             listen_port = {}
             unix_socket_dir =
             auth_file = users
             server_tls_sslmode = disable
             {settings}",
            own.port()
        );
        let users = format!("\"{user}\" \"{password}\"\n");
        fs::write(folder.path().join("users"), users).unwrap();
        fs::write(folder.path().join("pgbouncer.ini"), configuration).unwrap();
        let mut pooler = Self {
            url: url.replace(host_and_port(url), &own.to_string()),
            process: Command::new(variable("BUCKETLOG_TEST_POSTGRES_RUN"))
                .args(["pgbouncer", "--quiet", "pgbouncer.ini"])
                .current_dir(&folder)
                .spawn()
                .unwrap(),
            _folder: folder,
        };
        while TcpStream::connect(own).await.is_err() {
            let ended = pooler.process.try_wait().unwrap();
            assert_eq!(ended, None, "pgbouncer did not start; is it installed?");
            sleep(Duration::from_millis(10)).await;
        }
        pooler
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// A loopback address that was free a moment ago.
///
/// The socket that finds it never listens. A process that another test is starting holds a copy of the
/// socket until its `exec`, and a copy that listened would pass for a PgBouncer that is ready.
fn free_address() -> SocketAddr {
    let socket = TcpSocket::new_v4().unwrap();
    // Lets PgBouncer bind the address while such a copy exists.
    socket.set_reuseaddr(true).unwrap();
    socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    socket.local_addr().unwrap()
}
