//! The command on a bucket that hangs, or whose server overwrites.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use bucketlog_s3::test_server::{Fault, TestServer};

use crate::support::{Sandbox, numbered};

fn on(s3: &TestServer) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set(s3.env());
    sandbox.set([("BUCKETLOG_BUCKET", s3.address())]);
    sandbox
}

/// Starts a proxy that leaves `If-None-Match` out of each request, and gives its endpoint.
fn proxy_that_drops_the_condition(s3: &TestServer) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let upstream = s3.endpoint().trim_start_matches("http://").to_owned();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(&upstream).unwrap();
            let (mut replies, mut back) =
                (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut replies, &mut back));
            thread::spawn(move || forward(BufReader::new(client), server));
        }
    });
    endpoint
}

fn forward(mut requests: BufReader<TcpStream>, mut server: TcpStream) -> io::Result<()> {
    let (mut line, mut body_bytes) = (String::new(), 0);
    while requests.read_line(&mut line)? > 0 {
        match line.to_lowercase().split_once(':') {
            Some(("if-none-match", _)) => line.clear(),
            Some(("content-length", length)) => body_bytes = length.trim().parse().unwrap(),
            _ => {}
        }
        server.write_all(line.as_bytes())?;
        if std::mem::take(&mut line) == "\r\n" {
            io::copy(
                &mut requests.by_ref().take(std::mem::take(&mut body_bytes)),
                &mut server,
            )?;
        }
    }
    Ok(())
}

#[test]
fn behind_a_proxy_that_drops_the_condition_only_an_established_writer_goes_on() {
    let s3 = TestServer::start().unwrap();
    let mut sandbox = on(&s3);
    sandbox.fill("events", 1);
    sandbox.set([("AWS_ENDPOINT_URL", proxy_that_drops_the_condition(&s3))]);

    (sandbox.pipe("push events --dir second", "{}")).fails_with(&["another writer"]);
    let elsewhere = format!("push events --dir third --bucket {}/third", s3.address());
    (sandbox.pipe(&elsewhere, "{}")).fails_with(&["If-None-Match"]);

    let pushed = sandbox.pipe("push events", numbered(10..20));
    pushed.says(&["NOT SAFE", "If-None-Match"]).ok();
    assert_eq!(sandbox.run("read events").ok(), numbered(0..20));
}

#[test]
fn a_push_that_need_not_flush_gives_up_on_a_backlog_with_one_warning() {
    let s3 = TestServer::start().unwrap();
    let sandbox = on(&s3);
    sandbox.fill("events", 1);
    s3.fail_writes(Some(Fault::Silence));
    for store in ["events", "other"] {
        let pushed = sandbox.pipe(
            &format!("push {store} --no-flush --flush-bytes 1"),
            numbered(10..20),
        );
        pushed.says(&["without waiting", "nothing is lost"]).ok();
        assert_eq!(
            pushed.stderr.matches("warning").count(),
            1,
            "{}",
            pushed.stderr
        );
    }
    s3.fail_writes(None);
    sandbox.run("flush").ok();
    assert_eq!(
        sandbox.run("read events --bucket-only").ok(),
        numbered(0..20)
    );
}
