//! A server of its own: listening, and stopping in good order.

mod admission;
mod connection;
mod local;
mod loops;
mod socket;
mod stall;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use bucketlog::{BucketReader, Error, ErrorKind, Result, SequentialStore};
use bucketlog_types::blocking;
use futures_util::FutureExt;
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use self::{admission::Admissions, local::ServerFile, loops::Loops};
use crate::{Api, Options, app::Host, stores::Stores};

/// Room for all the followers of a busy server to come back at once. The system may lower it.
const BACKLOG: u32 = 4096;

/// How long the start waits for the bucket's first answer, before it serves without one.
const BUCKET_WAIT: Duration = Duration::from_secs(1);

/// A port that is ready to serve a store, over HTTP/1.1.
///
/// It has a few threads of its own, on which it syncs small pushes. It never blocks the caller's runtime.
///
/// ```
/// use bucketlog::SequentialStore;
/// use bucketlog_server::{Options, Server};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let (dir, stop) = (tempfile::tempdir()?, async {});
/// let server = Server::bind(([127, 0, 0, 1], 0).into(), Options::default()).await?;
/// println!("listening on {}", server.address());
/// let store = SequentialStore::open(&dir).await?;
/// server.announce_in(&dir).run(store, stop).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    options: Options,
    dir: Option<PathBuf>,
}

impl Server {
    /// Takes the port. An address beyond loopback needs a token, or [`Options::no_auth`].
    ///
    /// # Errors
    ///
    /// `InvalidInput` for bad options or an address that they leave open to all, and `Setup` if the
    /// port cannot be had.
    pub async fn bind(address: SocketAddr, options: Options) -> Result<Self> {
        options.check()?;
        if !(address.ip().to_canonical().is_loopback() || options.has_token() || options.no_auth) {
            let message = format!(
                "anyone who reaches {address} could read and delete every store; \
                 give --write-token or another token, or --no-auth if that is meant"
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let listen = || {
            let socket = match address {
                SocketAddr::V4(_) => TcpSocket::new_v4(),
                SocketAddr::V6(_) => TcpSocket::new_v6(),
            }?;
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind(address)?;
            Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
        };
        let (address, listener) = listen().map_err(|cause: std::io::Error| {
            let message = format!("cannot listen on {address}: {cause}; choose another --listen");
            Error::new(ErrorKind::Setup, message)
        })?;
        Ok(Self {
            listener,
            address,
            options,
            dir: None,
        })
    }

    /// Where it listens, with the port that the system chose for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// While it runs, lets the `bucketlog` command find it from `dir`, which its store must hold.
    #[must_use]
    pub fn announce_in(mut self, dir: impl AsRef<Path>) -> Self {
        self.dir = Some(dir.as_ref().to_owned());
        self
    }

    /// Serves until `stop`. Then it ends followers, finishes requests, and flushes and closes the
    /// store, within the [timeout](Options::shutdown_timeout).
    ///
    /// # Errors
    ///
    /// If it cannot write the file that the command finds it by, or if the last flush fails. The
    /// records are then safe in the buffer.
    /// It also stops by itself if [the bucket is another's](SequentialStore::check_bucket).
    pub async fn run(self, store: SequentialStore, stop: impl Future<Output = ()>) -> Result<()> {
        self.serve(Stores::Writer(store), stop).await
    }

    /// Serves [the bucket alone](Api::bucket_only) until `stop`. Then it ends followers and finishes requests.
    ///
    /// # Errors
    ///
    /// If the system gives it no threads.
    pub async fn run_bucket_only(
        self,
        reader: BucketReader,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        self.serve(Stores::bucket(reader), stop).await
    }

    async fn serve(self, stores: Stores, stop: impl Future<Output = ()>) -> Result<()> {
        let allowed = self.options.shutdown_timeout;
        let api = Api::hosted_by(Host::OwnServer, stores.clone(), self.options)?;
        let mut refusal = pin!(
            async {
                match stores.check_bucket().await {
                    Err(refusal) if refusal.kind() == ErrorKind::Setup => Some(refusal),
                    _ => None,
                }
            }
            .fuse()
        );
        if let Ok(Some(refusal)) = timeout(BUCKET_WAIT, &mut refusal).await {
            return stores.close(None).await.and(Err(refusal));
        }
        let mut loops = blocking::run(Loops::start).await?;
        let server_file = match self.dir {
            Some(dir) => Some(ServerFile::write(dir, self.address, &api.app).await?),
            None => None,
        };
        tracing::info!("listening on http://{}", self.address);
        let mut outcome = Ok(());
        let stop = async {
            tokio::select! {
                () = stop => {}
                Some(refusal) = refusal => outcome = Err(refusal),
            }
        };
        let mut connections = accept_until(&self.listener, &api, &mut loops, stop).await;
        // In this order, so that the file never names a port that another program could have.
        if let Some(server_file) = server_file {
            server_file.remove().await;
        }
        drop(self.listener);

        tracing::info!("stopping");
        let deadline = Instant::now() + allowed;
        api.end_followers();
        let finished = async { while connections.join_next().await.is_some() {} };
        if timeout(allowed / 2, finished).await.is_err() {
            tracing::warn!("cutting off {} unfinished requests", connections.len());
            connections.shutdown().await;
        }
        let left = deadline.saturating_duration_since(Instant::now());
        outcome.and(stores.close(Some(left)).await)
    }
}

async fn accept_until(
    listener: &TcpListener,
    api: &Api,
    loops: &mut Loops,
    stop: impl Future<Output = ()>,
) -> JoinSet<()> {
    let (router, mut stop, mut connections) = (api.router(), pin!(stop), JoinSet::new());
    let (admissions, mut count) = (Admissions::new(api.app.options.max_reads), 0);
    loop {
        let accept = async {
            admissions.wait_for_room().await;
            listener.accept().await
        };
        let accepted = tokio::select! {
            () = &mut stop => return connections,
            Some(_) = connections.join_next() => continue,
            accepted = accept => accepted,
        };
        match accepted {
            Ok((socket, _)) => {
                let (app, seat) = (Arc::clone(&api.app), loops.seat());
                count += 1;
                let admission = admissions.admit(count);
                let connection = connection::serve(
                    socket,
                    router.clone(),
                    app,
                    Arc::clone(&seat),
                    Arc::clone(&admission),
                );
                connections.spawn(admission.run(seat.run(Box::pin(connection))));
            }
            Err(cause) if cause.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(cause) => {
                // Usually the limit on open files, which passes as connections end.
                tracing::warn!("cannot accept a connection: {cause}");
                sleep(Duration::from_millis(250)).await;
            }
        }
    }
}
