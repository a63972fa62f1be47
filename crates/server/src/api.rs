//! The routes, put together.

use std::{fmt, sync::Arc};

use axum::{Router, http::StatusCode, middleware::from_fn_with_state};
use bucketlog::{Result, SequentialStore};

use crate::{
    Options, apify,
    app::{App, Host},
    console, monitor, openapi,
    reply::{Refusal, compress_whole},
    v1,
};

/// The HTTP API of one [`SequentialStore`]. Clones share their limits and metrics.
#[derive(Clone)]
pub struct Api {
    pub(crate) app: Arc<App>,
}

impl Api {
    /// Serves `store`, which stays the caller's to close.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for options that are out of range or contradict each other.
    pub fn new(store: SequentialStore, options: Options) -> Result<Self> {
        Self::hosted_by(Host::Application, store, options)
    }

    pub(crate) fn hosted_by(host: Host, store: SequentialStore, options: Options) -> Result<Self> {
        options.check()?;
        Ok(Self {
            app: Arc::new(App::new(store, options, host)?),
        })
    }

    /// Every route, to serve as it is or to nest under a prefix.
    pub fn router<S>(&self) -> Router<S> {
        Router::new()
            .merge(v1::routes())
            .merge(apify::routes())
            .merge(console::routes())
            .merge(monitor::routes())
            .merge(openapi::routes())
            .layer(from_fn_with_state(Arc::clone(&self.app), compress_whole))
            .merge(v1::record_routes())
            .fallback(no_route)
            .method_not_allowed_fallback(wrong_method)
            .with_state(Arc::clone(&self.app))
    }

    /// Breaks off the replies that follow a store, now and from now on. They never end by
    /// themselves, so call this before waiting for requests to finish.
    pub fn end_followers(&self) {
        self.app.stopping.cancel();
    }
}

async fn no_route() -> Refusal {
    let message = "there is no such route; /openapi.json lists them";
    Refusal::new(StatusCode::NOT_FOUND, "no_route", message)
}

pub(crate) async fn wrong_method() -> Refusal {
    let message = "this route does not take that method; the Allow header has those that it takes";
    Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", message)
}

impl fmt::Debug for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Api").finish_non_exhaustive()
    }
}
