//! Sets up HTTP and TLS.

use std::{sync::Arc, time::Duration};

use bucketlog_types::{Error, ErrorKind, Result, blocking};
use reqwest::{Client, redirect};
use rustls::{ClientConfig, RootCertStore, crypto::CryptoProvider};
use rustls_platform_verifier::BuilderVerifierExt;

const CONNECT_TIME: Duration = Duration::from_secs(5);

/// Less than the 30 seconds after which the server closes an idle connection.
const IDLE_TIME: Duration = Duration::from_secs(15);

pub async fn client(uses_tls: bool, proxies: bool) -> Result<Client> {
    let tls = if uses_tls {
        // It reads the system's root certificates.
        blocking::run(|| tls(true)).await?
    } else {
        // A machine without root certificates can still speak plain HTTP.
        tls(false)?
    };
    let mut builder = Client::builder()
        .user_agent(concat!("bucketlog/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIME)
        .pool_idle_timeout(IDLE_TIME)
        .redirect(redirect::Policy::none())
        .tls_backend_preconfigured(tls);
    if !proxies {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|cause| cannot_set_up(&cause))
}

/// It takes the program's provider of cryptography if there is one, and never chooses one for it.
fn tls(with_roots: bool) -> Result<ClientConfig> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is quick to build"
    )]
    let ring = || Arc::new(rustls::crypto::ring::default_provider());
    let provider = CryptoProvider::get_default().map_or_else(ring, Arc::clone);
    let versions =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let verifying = versions.and_then(|builder| match with_roots {
        true => builder.with_platform_verifier(),
        false => Ok(builder.with_root_certificates(RootCertStore::empty())),
    });
    Ok((verifying.map_err(|cause| cannot_set_up(&cause))?).with_no_client_auth())
}

fn cannot_set_up(cause: &(dyn std::error::Error + 'static)) -> Error {
    let message = format!("cannot set up HTTP: {}", root_cause(cause));
    Error::new(ErrorKind::Setup, message)
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
