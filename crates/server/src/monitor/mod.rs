//! What an operator watches.

mod cursors;
mod metrics;
mod tables;

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use bucketlog::Error;
pub(crate) use metrics::Metrics;

use crate::{
    access::{Action, Caller, Need, Routes},
    app::{App, Shared},
    reply::Refusal,
    wire::{Health, header::INSTANCE},
};

pub(crate) fn routes() -> Routes {
    Routes::default()
        .get("/healthz", Need::Nothing, health)
        .get("/readyz", Need::Nothing, ready)
        .get("/metrics", Need::Server(Action::Read), scrape)
}

/// Tell whether records are reaching the bucket
///
/// It needs no token, but gives the reason only to a caller who may read all stores.
#[utoipa::path(get, path = "/healthz", security(()), responses(
    (status = 200, description = "All is well.", body = Health),
    (status = 503, description = "Uploads are failing. Pushes go on until the buffer is full.", body = Health),
))]
async fn health(State(app): Shared, caller: Caller) -> impl IntoResponse {
    let failure = (app.store.status().await).map_or_else(Some, |status| status.failure);
    verdict(&app, &caller, failure)
}

/// Tell whether to send requests to this server
///
/// It needs no token, but gives the reason only to a caller who may read all stores.
#[utoipa::path(get, path = "/readyz", security(()), responses(
    (status = 200, description = "It may take pushes, and its reads are current.", body = Health),
    (status = 503, description = "It has been replaced, is stopping, or cannot reach its buffer.", body = Health),
))]
async fn ready(State(app): Shared, caller: Caller) -> impl IntoResponse {
    verdict(&app, &caller, app.store.check_ready().await.err())
}

fn verdict(app: &App, caller: &Caller, failure: Option<Error>) -> impl IntoResponse + use<> {
    let (code, status) = match failure {
        None => (StatusCode::OK, "ok"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "failing"),
    };
    let reason = (failure.filter(|_| caller.may_read_all())).map(|error| error.to_string());
    let health = Health::new(status.to_owned(), reason);
    (code, [(INSTANCE, app.instance.clone())], Json(health))
}

/// Give metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses(
    (status = 200, description = "The metrics.", body = String, content_type = "application/openmetrics-text"),
))]
async fn scrape(State(app): Shared) -> Result<impl IntoResponse, Refusal> {
    let text = metrics::render(&app, &app.store.status().await?).await?;
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, media_type)], text))
}
