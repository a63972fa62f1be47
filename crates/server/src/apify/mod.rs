//! Apify's dataset API, for its official clients. A dataset is a store, and its items are the
//! records that are not trimmed away.
//!
//! Unknown parameters are ignored here, because the clients send some of their own.

mod backwards;
mod datasets;
mod items;
mod refusal;
mod request;

use std::sync::Arc;

use axum::{
    Router,
    routing::{any, get},
};

use crate::app::App;

pub(crate) fn routes() -> Router<Arc<App>> {
    let all = get(datasets::list).post(datasets::get_or_create);
    let one = get(datasets::describe)
        .put(datasets::update)
        .delete(datasets::delete);
    Router::new()
        .route("/v2/datasets", all)
        .route("/v2/datasets/{store}", one)
        .route(
            "/v2/datasets/{store}/items",
            get(items::read).post(items::push),
        )
        .route("/v2/datasets/{store}/statistics", get(datasets::statistics))
        .route("/v2/{*rest}", any(refusal::not_datasets))
        .method_not_allowed_fallback(refusal::wrong_method)
}
