//! Everything that is known to take memory, all at once, against a server that may have only what the docs state.
//!
//! `cargo xtask stress` runs it with a release build and 30,000 stores, and prints the server's peak.

use std::{
    env, fs,
    io::{self, Read, Write},
    net::TcpStream,
    thread,
};

use super::{Server, log};
use crate::support::{Sandbox, eventually};

/// The bound in `docs/reference/server.md`, in KiB. It caps all that the server allocates, touched or not.
const CAP: &str = "ulimit -d 3145728 && exec \"$@\"";

const FLAGS: &str = "--write-token w --config rules.toml";

/// Gives the reply's status line and size.
fn ask(server: &Server, target: &str, headers: &str, body: &[u8]) -> (String, u64) {
    let mut socket = server.connect();
    let head = format!(
        "{target} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: Bearer w\r\n\
         Content-Length: {}\r\n{headers}\r\n",
        body.len()
    );
    socket.write_all(&[head.as_bytes(), body].concat()).unwrap();
    let mut status = [0; 12];
    socket.read_exact(&mut status).unwrap();
    let size = io::copy(&mut socket, &mut io::sink()).unwrap();
    (String::from_utf8_lossy(&status[9..]).into_owned(), size)
}

/// Asks again after a 503. The other requests may hold all the memory for a time that depends on the machine.
fn ask_until_served(server: &Server, target: &str, headers: &str, body: &[u8]) -> (String, u64) {
    let mut reply = (String::new(), 0);
    eventually(&format!("the server has memory for {target}"), || {
        reply = ask(server, target, headers, body);
        reply.0 != "503"
    });
    reply
}

fn push(server: &Server, store: &str, body: &[u8]) -> String {
    let target = format!("POST /v1/stores/{store}/records");
    ask(server, &target, "", body).0
}

fn zstd(text: &str) -> Vec<u8> {
    zstd::encode_all(text.as_bytes(), 1).unwrap()
}

fn side_by_side(threads: usize, work: impl Fn(usize) + Sync) {
    thread::scope(|scope| {
        let work = &work;
        for number in 0..threads {
            scope.spawn(move || work(number));
        }
    });
}

fn hold_unfinished_headers(server: &Server) -> Vec<TcpStream> {
    let unfinished = format!("GET / HTTP/1.1\r\nX: {}", "x".repeat(400_000));
    let connect = |number| {
        let mut socket = server.connect();
        // Every other one stays below the limit on headers, and so is not refused.
        let bytes = if number % 2 == 0 {
            60_000
        } else {
            unfinished.len()
        };
        socket.write_all(&unfinished.as_bytes()[..bytes]).ok();
        socket
    };
    (0..3000).map(connect).collect()
}

fn read_a_record_of_millions_of_fields(server: &Server) {
    side_by_side(8, |_| {
        let target = "GET /v1/stores/wide/records?omit=x";
        let (status, size) = ask_until_served(server, target, "", b"");
        assert!(
            status == "200" && size > 15_000_000,
            "{status}, {size} bytes"
        );
    });
}

fn send_otlp_that_inflates(server: &Server) {
    let logs = "{},".repeat(20_000_000);
    let body = zstd(&format!(
        r#"{{"resourceLogs":[{{"scopeLogs":[{{"logRecords":[{logs}{{}}]}}]}}]}}"#
    ));
    side_by_side(8, |_| {
        let headers = "Content-Type: application/json\r\nContent-Encoding: zstd\r\n";
        let (status, _) = ask(server, "POST /otlp/logs/v1/logs", headers, &body);
        assert!(status == "413" || status == "503", "{status}");
    });
}

fn push_long_field_names(server: &Server) {
    let fields = Vec::from_iter((0..10_000).map(|n| format!("\"{n:0100}\":0")));
    let body = zstd(&format!("{{{}}}", fields.join(",")));
    for store in 0..300 {
        let target = format!("POST /v1/stores/fields-{store}/records");
        let (status, _) = ask_until_served(server, &target, "Content-Encoding: zstd\r\n", &body);
        assert_eq!(status, "200");
    }
    let (status, size) = ask(server, "GET /v1/stores?prefix=fields", "", b"");
    assert!(status == "200" && size < 4 << 20, "{status}, {size} bytes");
}

#[test]
#[ignore = "takes a minute: cargo xtask stress"]
fn stress_stays_within_the_stated_memory() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let stores = env::var("BUCKETLOG_TEST_STORES").map_or(1024, |count| count.parse().unwrap());
    let sandbox = Sandbox::new();
    sandbox.write("rules.toml", "[[stores]]\nmatch = '*'\nmerge = true");
    let server = Server::start(&sandbox, "--shutdown-timeout 10m");
    side_by_side(16, |thread| {
        for store in (thread..stores).step_by(16) {
            assert_eq!(push(&server, &format!("small-{store}"), b"{}"), "200");
        }
    });
    let wide = format!("{{{}\"\":0}}", "\"\":0,".repeat(3_300_000));
    assert_eq!(push(&server, "wide", wide.as_bytes()), "200");
    assert_eq!(server.terminate(), Some(0));

    let mut server = Server::start_under(&sandbox, &["sh", "-c", CAP, "sh"], FLAGS);
    let _held = thread::scope(|scope| {
        scope.spawn(|| read_a_record_of_millions_of_fields(&server));
        scope.spawn(|| send_otlp_that_inflates(&server));
        scope.spawn(|| push_long_field_names(&server));
        hold_unfinished_headers(&server)
    });
    assert_eq!(push(&server, "last", b"{}"), "200", "{}", log(&sandbox));
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.child().id()));
    let peak = status
        .unwrap()
        .lines()
        .find(|line| line.starts_with("VmHWM"))
        .map(str::to_owned);
    eprintln!(
        "The server's peak, with {stores} small stores: {}",
        peak.unwrap()
    );
}
