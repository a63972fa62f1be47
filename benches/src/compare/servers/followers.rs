//! Followers of one stream, as server-sent events, and the pusher whose records they wait for.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpStream,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use mio::{Events, Interest, Poll, Token};

use crate::{bench::Bench, measure::Samples};

/// The first pushes only show that every follower is waiting.
const WARM_UP: u64 = 5;
const PATIENCE: Duration = Duration::from_secs(20);

/// Where a server takes pushes, and where it gives events.
pub struct Routes<'a> {
    pub address: &'a str,
    pub push: &'a str,
    pub follow: &'a str,
}

/// The median time, in seconds, from sending a push until a follower has its record. Each push is
/// sent once all have the one before.
pub fn delay(bench: &Bench, routes: &Routes<'_>, count: usize) -> Result<f64> {
    let Routes {
        address,
        push,
        follow,
    } = routes;
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    let mut followers = Vec::new();
    for number in 0..count {
        let mut socket = TcpStream::connect(address)?;
        let request = format!(
            "GET {follow} HTTP/1.1\r\nHost: {address}\r\nAccept: text/event-stream\r\n\r\n"
        );
        socket.write_all(request.as_bytes())?;
        socket.set_nonblocking(true)?;
        let mut socket = mio::net::TcpStream::from_std(socket);
        (poll.registry()).register(&mut socket, Token(number), Interest::READABLE)?;
        followers.push((socket, Vec::new()));
    }
    let mut pusher = TcpStream::connect(address)?;
    pusher.set_nodelay(true)?;

    let (mut delays, mut piece, began) = (Samples::default(), [0; 1 << 14], Instant::now());
    for number in
        (0..).take_while(|number| *number < 2 * WARM_UP || began.elapsed() < bench.duration)
    {
        let mark = format!("<{number}>");
        let body = bench
            .data
            .typical()
            .replacen('{', &format!(r#"{{"mark":"{mark}","#), 1);
        let head = format!(
            "Host: {address}\r\nContent-Type: application/json\r\nContent-Length: {}",
            body.len()
        );
        let request = format!("POST {push} HTTP/1.1\r\n{head}\r\n\r\n{body}");
        let (mut arrivals, sent) = (Vec::new(), Instant::now());
        pusher.write_all(request.as_bytes())?;
        while arrivals.len() < count {
            poll.poll(&mut events, Some(PATIENCE))?;
            ensure!(!events.is_empty(), "a follower did not get push {number}");
            for event in &events {
                let (socket, received) = &mut followers[event.token().0];
                match socket.read(&mut piece) {
                    Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                    length => received.extend_from_slice(&piece[..length?]),
                }
                if String::from_utf8_lossy(received).contains(&mark) {
                    arrivals.push(sent.elapsed());
                    received.clear();
                }
            }
        }
        let length = pusher.read(&mut piece)?;
        ensure!(
            piece[..length].starts_with(b"HTTP/1.1 2"),
            "push {number} was refused"
        );
        if number >= WARM_UP {
            delays.add(arrivals[count / 2].as_secs_f64());
        }
        sleep(Duration::from_millis(1));
    }
    Ok(delays.median())
}
