//! One client's connection, from its first request to its close.

use std::{pin::pin, time::Duration};

use axum::Router;
use bucketlog::ReadMemory;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::{io, net::TcpStream, time::timeout};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::stall::StallGuard;

/// After this much silence the system asks whether the client is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// How long a refused client may go on sending.
const LINGER: Duration = Duration::from_secs(5);

pub(super) async fn serve(
    mut socket: TcpStream,
    router: Router,
    head_timeout: Duration,
    reader_timeout: Duration,
    read_memory: ReadMemory,
    stopping: CancellationToken,
) {
    // These fail only for a client that has already gone, which the first read finds too.
    socket.set_nodelay(true).ok();
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive).ok();

    let outcome = {
        let service = service_fn(|request| router.clone().call(request));
        let guarded = StallGuard::new(&mut socket, reader_timeout, &read_memory);
        let mut requests = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(head_timeout)
                .serve_connection(TokioIo::new(guarded), service)
        );
        match stopping.run_until_cancelled(requests.as_mut()).await {
            Some(outcome) => outcome,
            None => {
                requests.as_mut().graceful_shutdown();
                requests.await
            }
        }
    };
    match outcome {
        // Closing on unread bytes resets the connection, and a client that sends its whole body
        // before it reads would never see why it was refused.
        Ok(()) => {
            let discard = async { io::copy(&mut socket, &mut io::sink()).await };
            stopping.run_until_cancelled(timeout(LINGER, discard)).await;
        }
        Err(cause) => tracing::debug!("a connection ended early: {cause}"),
    }
}
