//! One client's connection, from its first request to its close.

use std::{convert::Infallible, pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    http::{Request, header::CONNECTION},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::{SockRef, TcpKeepalive};
use tokio::{io, net::TcpStream, time::timeout};
use tower_service::Service;

use super::{admission::Admission, loops::Seat, socket::Socket, stall::StallGuard};
use crate::{app::App, request::is_small_body, v1};

/// After this much silence the system asks whether the client is still there.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// The most that a connection buffers, and so the limit on a request's headers. It has room for a read's
/// longest conditions, with every byte escaped.
const BUFFER_BYTES: usize = 64 << 10;

/// How long a refused client may go on sending.
const LINGER: Duration = Duration::from_secs(5);

pub(super) async fn serve(
    stream: TcpStream,
    router: Router,
    app: Arc<App>,
    seat: Arc<Seat>,
    admission: Arc<Admission>,
) {
    // These fail only for a client that has already gone, which the first read finds too.
    stream.set_nodelay(true).ok();
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE);
    SockRef::from(&stream).set_tcp_keepalive(&keepalive).ok();
    let mut socket = Socket::new(stream, Arc::clone(&seat));
    let stopping = app.stopping.child_token();

    let outcome = {
        let service = service_fn(|request| answer(request, &router, &app, &seat, &admission));
        let guarded = StallGuard::new(
            &mut socket,
            app.options.reader_timeout,
            app.stores.read_memory(),
        );
        let mut requests = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .max_buf_size(BUFFER_BYTES)
                .header_read_timeout(app.options.sender_timeout * 3)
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
            let discard = async { io::copy(&mut socket.stream()?, &mut io::sink()).await };
            stopping.run_until_cancelled(timeout(LINGER, discard)).await;
        }
        Err(cause) => tracing::debug!("a connection ended early: {cause}"),
    }
}

async fn answer(
    request: Request<Incoming>,
    router: &Router,
    app: &App,
    seat: &Seat,
    admission: &Admission,
) -> Result<Response, Infallible> {
    let (head, body) = request.map(Body::new).into_parts();
    if let Err(refusal) = admission.note_request(app, &head) {
        return Ok(([(CONNECTION, "close")], refusal).into_response());
    }
    let store = v1::push::store_of(&head);
    seat.prepare_for(store.is_some() && is_small_body(&head.headers, &body))
        .await;
    match store {
        Some(store) => Ok(v1::push::unrouted(app, store, &head, body)
            .await
            .into_response()),
        None => router.clone().call(Request::from_parts(head, body)).await,
    }
}
