//! Builds the SDK's client from the settings and the usual AWS sources.

use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::timeout::TimeoutConfig;
use aws_sdk_s3::config::{
    RequestChecksumCalculation, SharedHttpClient, StalledStreamProtectionConfig,
};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_smithy_http_client::{Builder, Connector};
use aws_types::service_config::ServiceConfigKey;
use bucketlog_types::{Error, ErrorKind, Result, blocking};

use super::S3BucketBuilder;

pub(super) async fn load(settings: &S3BucketBuilder) -> Result<Client> {
    let timeouts = TimeoutConfig::builder().connect_timeout(settings.connect_timeout);
    let mut loader = aws_config::defaults(BehaviorVersion::latest())
        .http_client(http_client(settings.use_proxy))
        .timeout_config(timeouts.build());
    if let Some(region) = &settings.region {
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(credentials) = &settings.credentials {
        loader = loader.credentials_provider(credentials.clone());
    }
    let shared = Box::pin(loader.load()).await;

    let endpoint = (settings.endpoint.clone())
        .or_else(|| configured_endpoint(&shared))
        .filter(|url| !url.is_empty());
    if let Some(url) = &endpoint {
        check_endpoint(url)?;
    }
    let region = match shared.region().filter(|name| !name.as_ref().is_empty()) {
        Some(region) => region.clone(),
        None if endpoint.is_some() => Region::from_static("us-east-1"),
        None => {
            return Err(Error::new(
                ErrorKind::Setup,
                "no AWS region is set; set AWS_REGION to the bucket's region",
            ));
        }
    };
    let mut config = aws_sdk_s3::config::Builder::from(&shared)
        .region(region)
        .force_path_style(endpoint.is_some())
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
        // Some servers refuse the SDK's own checksums. Uploads carry `Content-MD5` instead.
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
    config.set_endpoint_url(endpoint);
    // This reads the system's certificates.
    blocking::run(move || Ok(Client::from_conf(config.build()))).await
}

/// The SDK's default client, but with ring for its cryptography.
fn http_client(use_proxy: bool) -> SharedHttpClient {
    Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().tls_provider(Provider::Rustls(CryptoMode::Ring));
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        connector.set_proxy_config(use_proxy.then(ProxyConfig::from_env));
        connector.build()
    })
}

/// The endpoint that is set for S3 alone, or else for all of AWS.
fn configured_endpoint(shared: &SdkConfig) -> Option<String> {
    let key = ServiceConfigKey::builder()
        .service_id("S3")
        .env("AWS_ENDPOINT_URL")
        .profile("endpoint_url");
    (shared.service_config().zip(key.build().ok()))
        .and_then(|(config, key)| config.load_config(key))
        .or_else(|| shared.endpoint_url().map(str::to_owned))
}

fn check_endpoint(url: &str) -> Result<()> {
    let parsed = url.parse::<http::Uri>().unwrap_or_default();
    if matches!(parsed.scheme_str(), Some("http" | "https")) && !url.contains(['@', '?']) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Setup,
        "the S3 endpoint is not a plain URL; set AWS_ENDPOINT_URL to https://HOST or \
         http://HOST:PORT, with no credentials in it",
    ))
}
