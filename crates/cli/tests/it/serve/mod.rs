//! `bucketlog serve` as a process: its flags, its signals, its deaths and its manual.

mod bucket_only;
mod diskless;
mod indexing;
mod installation;
mod kills;
mod manual;
pub mod merging;
mod process;
mod starting;
#[cfg(all(target_os = "linux", feature = "otlp"))]
mod stress;
mod takeovers;
mod tokens;

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    net::TcpStream,
};

use serde_json::Value;

use crate::support::{Running, Sandbox, eventually};

/// A server on a port that the system chose. It logs to `serve.log`.
pub struct Server {
    pub process: Running,
    pub address: String,
}

impl Server {
    pub fn start(sandbox: &Sandbox, flags: &str) -> Self {
        Self::start_under(sandbox, &[], flags)
    }

    fn start_under(sandbox: &Sandbox, launcher: &[&str], flags: &str) -> Self {
        let line = format!("serve --listen 127.0.0.1:0 {flags}");
        let mut command = sandbox.command_under(launcher, &line);
        command.stderr(File::create(sandbox.path("serve.log")).unwrap());
        let (mut process, mut address) = (Running::spawn(&mut command), None);
        eventually("the server listens", || {
            let log = log(sandbox);
            assert!(process.child().try_wait().unwrap().is_none(), "{log}");
            let rest = log.split_once("listening on http://");
            address = rest.and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            address.is_some()
        });
        let address = address.unwrap();
        Self { process, address }
    }

    fn connect(&self) -> TcpStream {
        TcpStream::connect(&self.address).unwrap()
    }

    pub fn call(&self, method_and_path: &str, headers: &str, body: &str) -> (u16, Value) {
        call(self.connect(), method_and_path, headers, body).unwrap()
    }

    pub fn metrics(&self) -> String {
        let mut socket = self.connect();
        let request = "GET /metrics HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
        socket.write_all(request.as_bytes()).unwrap();
        io::read_to_string(socket).unwrap()
    }

    /// Sends SIGTERM, and gives the exit status.
    pub fn terminate(mut self) -> Option<i32> {
        self.process.signal("TERM");
        self.process.wait().status
    }
}

fn log(sandbox: &Sandbox) -> String {
    fs::read_to_string(sandbox.path("serve.log")).unwrap()
}

/// One request, whose reply is JSON. Each of `headers` ends in CRLF.
fn call(
    mut socket: TcpStream,
    method_and_path: &str,
    headers: &str,
    body: &str,
) -> io::Result<(u16, Value)> {
    let request = format!(
        "{method_and_path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\
         Content-Length: {}\r\n{headers}\r\n{body}",
        body.len()
    );
    socket.write_all(request.as_bytes())?;
    let mut reply = String::new();
    socket.read_to_string(&mut reply)?;
    let (head, body) = (reply.split_once("\r\n\r\n")).ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head[9..12].parse().unwrap(), serde_json::from_str(body)?))
}
