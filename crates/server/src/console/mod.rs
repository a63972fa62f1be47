//! The console: one page, which holds no data and so needs no token. It calls `/v1` as any client does.
//!
//! Its style and scripts are inside it, so no address depends on where the router is mounted.

use axum::{
    http::header::{
        CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
    },
    response::{Html, IntoResponse},
};

use crate::{
    access::{Need, Routes},
    app::random_hex,
    reply::Refusal,
};

/// The scripts make one module, and each uses only those above it.
const PAGE: &str = concat!(
    include_str!("page.html"),
    "<style nonce=\"NONCE\">\n",
    include_str!("style.css"),
    "</style>\n<script type=\"module\" nonce=\"NONCE\">\n",
    include_str!("dom.js"),
    include_str!("api.js"),
    include_str!("record.js"),
    include_str!("table.js"),
    include_str!("download.js"),
    include_str!("store.js"),
    include_str!("list.js"),
    include_str!("main.js"),
    "</script>\n",
);

/// The last directive has the browser refuse any text that a script assigns as markup.
const POLICY: &str = "default-src 'none'; script-src 'nonce-NONCE'; style-src 'nonce-NONCE'; \
    connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(crate) fn routes() -> Routes {
    Routes::default().get("/", Need::Nothing, page)
}

async fn page() -> Result<impl IntoResponse, Refusal> {
    let nonce = random_hex()?;
    let policy = [(CONTENT_SECURITY_POLICY, POLICY.replace("NONCE", &nonce))];
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (REFERRER_POLICY, "no-referrer"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((policy, headers, Html(PAGE.replace("NONCE", &nonce))))
}
