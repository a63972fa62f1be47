//! About the least that a durable server can do for a push, and so the limit for the HTTP rows.
//!
//! One thread reads every request that is ready, checks its JSON, appends it to a file that was
//! filled with zeros, syncs once, and answers. It has no routes, limits, checksums or bucket.

use std::{
    collections::HashMap,
    fs::File,
    io::{Read, Write},
    os::unix::fs::FileExt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use mio::{
    Events, Interest, Poll, Token,
    net::{TcpListener, TcpStream},
};

use super::{Load, wrk};
use crate::bench::Bench;

const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";
const LISTENER: Token = Token(0);

/// Writes go round in this much, which is all zeros or written before.
const FILE_BYTES: u64 = 64 << 20;

/// Records a second into a new server.
pub fn round(bench: &Bench, load: Load) -> Result<f64> {
    let folder = bench.folder()?;
    let mut file = File::create(folder.path().join("log"))?;
    // In small writes, since the system keeps a large one in large pages, and syncs those whole.
    (0..FILE_BYTES >> 12).try_for_each(|_| file.write_all(&[0; 1 << 12]))?;
    file.sync_all()?;
    let listener = TcpListener::bind(([127, 0, 0, 1], 0).into())?;
    let (url, stop) = (
        format!("http://{}/", listener.local_addr()?),
        AtomicBool::new(false),
    );
    thread::scope(|scope| {
        let server = scope.spawn(|| serve(listener, &file, &stop));
        let outcome = wrk::post(bench, &url, load, bench.duration);
        stop.store(true, Relaxed);
        let stored = server.join().ok().context("the server panicked")??;
        let outcome = outcome?;
        load.check_stored(outcome.answered, stored)?;
        Ok(outcome.rate)
    })
}

/// Gives the number of records that it has stored.
fn serve(mut listener: TcpListener, file: &File, stop: &AtomicBool) -> Result<u64> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(1024));
    (poll.registry()).register(&mut listener, LISTENER, Interest::READABLE)?;
    let mut clients: HashMap<Token, (TcpStream, Vec<u8>)> = HashMap::new();
    let (mut group, mut waiting, mut piece) = (Vec::new(), Vec::new(), vec![0; 1 << 20]);
    let (mut stored, mut position) = (0, 0);
    while !stop.load(Relaxed) {
        let patience = Duration::from_millis(if waiting.is_empty() { 20 } else { 0 });
        poll.poll(&mut events, Some(patience))?;
        for token in events.iter().map(|event| event.token()) {
            let Some((socket, received)) = clients.get_mut(&token) else {
                while let Ok((mut socket, _)) = listener.accept() {
                    let token = Token(clients.len() + 1);
                    socket.set_nodelay(true)?;
                    (poll.registry()).register(&mut socket, token, Interest::READABLE)?;
                    clients.insert(token, (socket, Vec::new()));
                }
                continue;
            };
            // A read that does not fill the piece has emptied the socket.
            while let Ok(length) = socket.read(&mut piece) {
                received.extend_from_slice(&piece[..length]);
                if length < piece.len() {
                    break;
                }
            }
            if let Some(body) = body_of(received)? {
                let records = bucketlog_formats::parse(body)?;
                group.extend_from_slice(records.lines());
                stored += records.count();
                waiting.push(token);
                received.clear();
            }
        }
        if events.is_empty() && !waiting.is_empty() {
            if position + group.len() as u64 > FILE_BYTES {
                position = 0;
            }
            file.write_all_at(&group, position)?;
            file.sync_data()?;
            position += group.len() as u64;
            group.clear();
            for token in waiting.drain(..) {
                // A client that has gone is no failure: the load tool stops in mid-request.
                clients
                    .get_mut(&token)
                    .map(|(socket, _)| socket.write_all(ANSWER));
            }
        }
    }
    Ok(stored)
}

/// The body, once the whole request is there.
fn body_of(received: &[u8]) -> Result<Option<&[u8]>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(start) = request.parse(received)? else {
        return Ok(None);
    };
    let length =
        (request.headers.iter()).find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length: usize = str::from_utf8(length.context("no length")?.value)?.parse()?;
    Ok(received.get(start..start + length))
}
