//! What an operator watches.

mod cursors;
mod metrics;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
pub(crate) use metrics::Metrics;

use crate::{
    app::App,
    reply::Refusal,
    request::MayRead,
    wire::{Health, header::INSTANCE},
};

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/healthz", get(health))
        .route("/metrics", get(scrape))
}

/// Tell whether records are reaching the bucket
///
/// It needs no token, but gives the reason only to a caller who may read.
#[utoipa::path(get, path = "/healthz", security(()), responses(
    (status = 200, description = "All is well.", body = Health),
    (status = 503, description = "Uploads are failing. Pushes go on until the buffer is full.", body = Health),
))]
async fn health(
    reader: Result<MayRead, Refusal>,
    State(app): State<Arc<App>>,
) -> impl IntoResponse {
    let failure = (app.store.status().await).map_or_else(Some, |status| status.failure);
    let (code, status) = match failure {
        None => (StatusCode::OK, "ok"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "failing"),
    };
    let health = Health {
        status: status.to_owned(),
        reason: reader.ok().and(failure).map(|error| error.to_string()),
    };
    (code, [(INSTANCE, app.instance.clone())], Json(health))
}

/// Give metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses(
    (status = 200, description = "The metrics.", body = String, content_type = "application/openmetrics-text"),
))]
async fn scrape(MayRead(app): MayRead) -> Result<impl IntoResponse, Refusal> {
    let text = metrics::render(&app, &app.store.status().await?).await?;
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(CONTENT_TYPE, media_type)], text))
}
