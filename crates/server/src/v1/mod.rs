//! bucketlog's own routes. Unknown parameters are refused: a misspelt condition must not be dropped.

pub(crate) mod cursors;
pub(crate) mod push;
pub(crate) mod read;
pub(crate) mod stores;

use std::sync::Arc;

use axum::{
    Router,
    routing::{get, post},
};

use crate::app::App;

/// These are apart from the rest, so that a push passes through no layer.
pub(crate) fn record_routes() -> Router<Arc<App>> {
    Router::new().route(
        "/v1/stores/{store}/records",
        post(push::push).get(read::read),
    )
}

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/v1/stores", get(stores::list))
        .route(
            "/v1/stores/{store}",
            get(stores::describe).delete(stores::delete),
        )
        .route("/v1/stores/{store}/cursors", get(cursors::list))
        .route(
            "/v1/stores/{store}/cursors/{name}",
            get(cursors::describe)
                .put(cursors::set)
                .delete(cursors::delete),
        )
        .route("/v1/stores/{store}/objects", get(stores::objects))
        .route("/v1/stores/{store}/flush", post(stores::flush))
        .route("/v1/stores/{store}/trim", post(stores::trim))
        .route("/v1/stores/{store}/verify", get(stores::verify))
        .route("/v1/flush", post(stores::flush_all))
        .route("/v1/verify", get(stores::verify_all))
        .route("/v1/settings", get(stores::settings))
}
