//! Stands between a node and the test's server, and fails at the node's next commit of records.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::Notify,
};

#[derive(Clone, Copy)]
pub enum Fault {
    /// The server gets the commit, and the connection breaks before its answer.
    LoseAnswer,
    /// The server hears nothing more on this connection, which stays open.
    FallSilent,
}

pub struct Relay {
    pub url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    fault: Mutex<Option<Fault>>,
    struck: Notify,
}

impl Relay {
    pub async fn to(url: &str) -> Self {
        let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let own = listener.local_addr().unwrap().to_string();
        let relay = Self {
            url: format!("{}?sslmode=disable", url.replace(&server, &own)),
            shared: Arc::default(),
        };
        let shared = Arc::clone(&relay.shared);
        tokio::spawn(async move {
            while let Ok((node, _)) = listener.accept().await {
                let server = TcpStream::connect(&server).await.unwrap();
                tokio::spawn(pass(node, server, Arc::clone(&shared)));
            }
        });
        relay
    }

    pub fn at_next_commit(&self, fault: Fault) {
        *self.shared.fault.lock() = Some(fault);
    }

    pub async fn wait_for_fault(&self) {
        self.shared.struck.notified().await;
    }
}

async fn pass(mut node: TcpStream, mut server: TcpStream, shared: Arc<Shared>) -> Option<()> {
    let (mut sent, mut answered) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    let (fault, commit) = loop {
        tokio::select! {
            read = server.read(&mut answered) => {
                let length = read.ok().filter(|&length| length > 0)?;
                node.write_all(&answered[..length]).await.ok()?;
            }
            read = node.read(&mut sent) => {
                let bytes = &sent[..read.ok().filter(|&length| length > 0)?];
                if bytes.ends_with(b"COMMIT\0") && let Some(fault) = shared.fault.lock().take() {
                    break (fault, bytes);
                }
                server.write_all(bytes).await.ok()?;
            }
        }
    };
    shared.struck.notify_one();
    match fault {
        Fault::LoseAnswer => {
            server.write_all(commit).await.ok()?;
            server.shutdown().await.ok()?;
            server.read_to_end(&mut Vec::new()).await.ok().map(drop)
        }
        Fault::FallSilent => node.read_to_end(&mut Vec::new()).await.ok().map(drop),
    }
}
