//! The HTTP client of the checks that run real servers.

use std::time::Duration;

use anyhow::Result;
use reqwest::{Client, Response};
use serde::de::DeserializeOwned;

/// No call takes this long unless something waits for ever.
const HANG: Duration = Duration::from_secs(120);

pub fn client() -> Result<Client> {
    // Built together with the command, reqwest has TLS, and wants a provider even for plain HTTP.
    #[allow(deprecated, reason = "these checks exchange no key")]
    let provider = rustls::crypto::ring::default_provider();
    provider.install_default().ok();
    Ok(Client::builder().no_proxy().timeout(HANG).build()?)
}

pub async fn json<T: DeserializeOwned>(reply: Response) -> Result<T> {
    Ok(serde_json::from_slice(&reply.bytes().await?)?)
}
