//! Compresses a reply that is in memory, such as a list of stores or the metrics.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{self, Body, HttpBody},
    extract::{Request, State},
    http::{StatusCode, header::CONTENT_LENGTH},
    middleware::Next,
    response::Response,
};
use bucketlog::Result;
use bytes::Bytes;

use super::{Accepted, Coding, WORTHWHILE_BYTES, bound, failed, label};
use crate::{app::App, reply::Refusal};

/// A layer. It leaves alone a refusal, a short reply and one that streams.
pub(crate) async fn compress_whole(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let coding = Accepted::of(request.headers()).coding(false);
    let response = next.run(request).await;
    let bytes = response.body().size_hint().exact().unwrap_or(0);
    if response.status() != StatusCode::OK || bytes < WORTHWHILE_BYTES as u64 {
        return Ok(response);
    }
    let (mut head, body) = response.into_parts();
    let plain = body::to_bytes(body, usize::MAX).await.map_err(failed)?;
    let coded = match coding {
        Some(coding) => compress(&app, coding, plain.clone()).await?,
        None => None,
    };
    label(&mut head.headers, coding.filter(|_| coded.is_some()));
    head.headers.remove(CONTENT_LENGTH);
    Ok(Response::from_parts(
        head,
        Body::from(coded.unwrap_or(plain)),
    ))
}

/// `None` if there is no memory to spare.
async fn compress(app: &App, coding: Coding, plain: Bytes) -> Result<Option<Bytes>> {
    let (mut stream, room) = (coding.stream(), bound(plain.len()));
    let memory = app.store.read_memory().account(Duration::ZERO);
    let needed = stream.encoder_bytes().map(|bytes| bytes + room as u64);
    let Some(reservation) = needed.and_then(|bytes| memory.reserve_spare(bytes)) else {
        return Ok(None);
    };
    let work = move || {
        let mut out = Vec::with_capacity(room);
        out.extend_from_slice(stream.header());
        stream.compress(&plain, &mut out)?;
        stream.drop_encoder();
        stream.end(&mut out);
        Ok(Some(reservation.attach(out.into_boxed_slice().into())))
    };
    app.compress_workers.run(work).await?
}
