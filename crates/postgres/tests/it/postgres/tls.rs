//! Encryption, certificates and channel binding.

use std::{
    io::{Read, Write},
    net::TcpListener,
    sync::Arc,
    thread,
};

use bucketlog_postgres::Postgres;
use bucketlog_types::ErrorKind;
use rustls::{
    ServerConfig, ServerConnection, SupportedProtocolVersion,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
    version::{TLS12, TLS13},
};

use crate::{
    pgbouncer::PgBouncer,
    support::{TestDatabase, server_file, variable},
};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sslmode_decides_whether_to_encrypt() {
    let database = TestDatabase::new().await;
    for (mode, encrypted) in [("disable", false), ("prefer", true), ("require", true)] {
        let url = format!("{}?sslmode={mode}&application_name={mode}", database.url);
        let _connected = Postgres::connect(&url).await.unwrap();
        let sessions = format!(
            "SELECT count(*) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)
             WHERE application_name = '{mode}' AND ssl = {encrypted}"
        );
        assert_eq!(database.number(&sessions).await, 1, "{mode}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn sslmode_decides_how_far_the_certificate_is_checked() {
    let database = TestDatabase::new().await;
    let root = variable("BUCKETLOG_TEST_POSTGRES_CA");
    let own = root.replace("ca.crt", "server.crt");
    let not_pem = variable("BUCKETLOG_TEST_POSTGRES_CTL");
    let (named, misnamed) = (
        &database.url,
        &database.url.replace("127.0.0.1", "localhost"),
    );
    for (url, parameters, refusal) in [
        (
            named,
            format!("sslmode=verify-full&sslrootcert={root}"),
            None,
        ),
        (
            named,
            format!("sslmode=verify-full&sslrootcert={own}"),
            None,
        ),
        (
            misnamed,
            format!("sslmode=verify-ca&sslrootcert={root}"),
            None,
        ),
        (
            misnamed,
            format!("sslmode=verify-full&sslrootcert={root}"),
            Some("not valid for name"),
        ),
        (named, "sslmode=verify-full".into(), Some("UnknownIssuer")),
        (
            named,
            "sslmode=require&sslrootcert=system".into(),
            Some("UnknownIssuer"),
        ),
        (
            named,
            format!("sslrootcert={root}.missing"),
            Some("No such file"),
        ),
        (
            named,
            format!("sslrootcert={not_pem}"),
            Some("no certificate"),
        ),
    ] {
        let url = format!("{url}?hostaddr=127.0.0.1&{parameters}");
        let error = Postgres::connect(&url).await.err();
        assert_eq!(
            error.is_some(),
            refusal.is_some(),
            "{parameters}: {error:?}"
        );
        if let Some((error, refusal)) = error.zip(refusal) {
            assert_eq!(error.kind(), ErrorKind::Setup, "{error}");
            assert!(error.to_string().contains(refusal), "{error}");
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn channel_binding_can_be_required() {
    let database = TestDatabase::new().await;
    let (name, place) = (&database.name, database.url.split_once('@').unwrap().1);
    let create = format!(
        "SET password_encryption = 'scram-sha-256'; CREATE USER bound_{name} SUPERUSER PASSWORD 'p'"
    );
    database.execute(&create).await;
    let url = format!("postgres://bound_{name}:p@{place}?channel_binding=require");
    Postgres::connect(&format!("{url}&sslmode=require"))
        .await
        .unwrap();
    let unbound = Postgres::connect(&format!("{url}&sslmode=disable")).await;
    assert_eq!(unbound.unwrap_err().kind(), ErrorKind::Setup);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn a_version_1_certificate_is_refused_only_where_it_must_be_checked() {
    let database = TestDatabase::new().await;
    let (old, key) = (server_file("version-1.crt"), server_file("server.key"));
    for protocol in ["tlsv1.2", "tlsv1.3"] {
        let settings = format!(
            "client_tls_sslmode = require
             client_tls_protocols = {protocol}
             client_tls_cert_file = {old}
             client_tls_key_file = {key}"
        );
        let server = PgBouncer::before(&database.url, &settings).await;
        let connect = async |parameters: &str| {
            Postgres::connect(&format!("{}?{parameters}", server.url)).await
        };
        connect("sslmode=require").await.unwrap();
        connect(&format!("sslrootcert={old}")).await.unwrap();
        let root = variable("BUCKETLOG_TEST_POSTGRES_CA");
        let error = connect(&format!("sslrootcert={root}")).await.unwrap_err();
        assert!(error.to_string().contains("CertVersion"), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's test certificates"]
async fn a_server_must_hold_the_key_of_its_certificate_even_if_that_is_not_checked() {
    for version in [&TLS12, &TLS13] {
        for certificate in ["server.crt", "version-1.crt"] {
            let url = server_with_wrong_key(certificate, version);
            let error = Postgres::connect(&url).await.unwrap_err();
            assert!(error.to_string().contains("BadSignature"), "{error}");
        }
    }
}

/// Gives the URL of a server that answers one request for TLS.
fn server_with_wrong_key(certificate: &str, version: &'static SupportedProtocolVersion) -> String {
    #[allow(deprecated, reason = "the crate uses ring too")]
    let provider = Arc::new(ring::default_provider());
    let chain = vec![CertificateDer::from_pem_file(server_file(certificate)).unwrap()];
    let key = PrivateKeyDer::from_pem_file(server_file("ca.key")).unwrap();
    let key = provider.key_provider.load_private_key(key).unwrap();
    let mismatched = SingleCertAndKey::from(CertifiedKey::new(chain, key));
    let config = ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])
        .unwrap()
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(mismatched));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        socket.read_exact(&mut [0; 8]).unwrap();
        socket.write_all(b"S").unwrap();
        let mut session = ServerConnection::new(Arc::new(config)).unwrap();
        session.complete_io(&mut socket).ok();
    });
    format!("postgres://u@{address}/d?sslmode=require")
}
