//! Stands between the command and a server, and breaks connections on purpose.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
};

pub struct Relay {
    pub address: String,
    connections: Arc<AtomicUsize>,
}

impl Relay {
    /// Passes all requests on to `server`. For each piece of a reply, `cut` is given the bytes that
    /// the connection has returned so far, that piece included. It tells whether to hang up instead.
    pub fn to(server: &str, cut: impl Fn(&[u8]) -> bool + Send + Sync + 'static) -> Self {
        let server = server.to_owned();
        Self::to_current(move || Some(server.clone()), cut)
    }

    /// The same for a server that moves. While it has no address, the relay hangs up.
    pub fn to_current(
        server: impl Fn() -> Option<String> + Send + 'static,
        cut: impl Fn(&[u8]) -> bool + Send + Sync + 'static,
    ) -> Self {
        let cut = Arc::new(cut);
        Self::start(move |client| {
            let server = TcpStream::connect(server().ok_or(io::ErrorKind::NotConnected)?)?;
            let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || io::copy(&mut from, &mut to));
            let cut = Arc::clone(&cut);
            thread::spawn(move || {
                pass_replies(&server, &client, &*cut).ok();
                server.shutdown(Shutdown::Both).ok();
                client.shutdown(Shutdown::Both).ok();
            });
            Ok(())
        })
    }

    /// Hangs up on everyone.
    pub fn refusing() -> Self {
        Self::start(|_| Ok(()))
    }

    /// Gives every request this reply.
    pub fn answering(reply: &'static str) -> Self {
        Self::start(move |mut client| {
            let mut head = Vec::new();
            while !head.ends_with(b"\r\n\r\n") {
                let mut byte = [0];
                client.read_exact(&mut byte)?;
                head.extend(byte);
            }
            client.write_all(reply.as_bytes())
        })
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }

    fn start(serve: impl Fn(TcpStream) -> io::Result<()> + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let connections = Arc::<AtomicUsize>::default();
        let counted = Arc::clone(&connections);
        thread::spawn(move || {
            for client in listener.incoming() {
                counted.fetch_add(1, SeqCst);
                client.and_then(&serve).ok();
            }
        });
        Self {
            address,
            connections,
        }
    }
}

fn pass_replies(
    mut server: &TcpStream,
    mut client: &TcpStream,
    cut: &dyn Fn(&[u8]) -> bool,
) -> io::Result<()> {
    let (mut returned, mut piece) = (Vec::new(), [0; 1000]);
    loop {
        let len = server.read(&mut piece)?;
        returned.extend(&piece[..len]);
        if len == 0 || cut(&returned) {
            return Ok(());
        }
        client.write_all(&piece[..len])?;
    }
}
