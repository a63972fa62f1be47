//! Checking the server's certificate as far as `sslmode` asks.

use std::{fmt::Display, path::Path, sync::Arc};

use bucketlog_types::{Error, ErrorKind, Result};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use webpki::RawPublicKeyEntity;

/// What must hold of the server's certificate.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// Reads files, so it blocks.
pub(super) fn connector(check: Check, roots: Option<&Path>) -> Result<MakeRustlsConnect> {
    let trusted = match (check, roots) {
        (Check::Nothing, _) => Vec::new(),
        (_, Some(path)) => read_certificates(path)?,
        (_, None) => rustls_native_certs::load_native_certs().certs,
    };
    let mut issuers = RootCertStore::empty();
    issuers.add_parsable_certificates(trusted.iter().cloned());
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is quick to build"
    )]
    let provider = ring::default_provider();
    let verifier = Verifier {
        check,
        trusted,
        issuers,
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(|cause| Error::new(ErrorKind::Setup, format!("cannot set up TLS: {cause}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let unusable = |cause: &dyn Display| {
        let message = format!("cannot use sslrootcert {}: {cause}", path.display());
        Error::new(ErrorKind::Setup, message)
    };
    let certificates: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| unusable(&cause))?;
    if certificates.is_empty() {
        return Err(unusable(&"it holds no certificate in PEM form"));
    }
    Ok(certificates)
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    trusted: Vec<CertificateDer<'static>>,
    issuers: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        // This refuses version 1, so it is left until something has to be checked.
        let parsed = || ParsedCertificate::try_from(certificate);
        // A self-signed certificate is its own root, which a chain may not end in.
        if self.check != Check::Nothing && !self.trusted.contains(certificate) {
            verify_server_cert_signed_by_trust_anchor(
                &parsed()?,
                &self.issuers,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.check == Check::IssuerAndName {
            verify_server_name(&parsed()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // rustls has no form of this for a bare key. In TLS 1.2, a scheme can mean several algorithms.
        let key = public_key(certificate)?;
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let is_signed = (self.algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|&algorithm| {
                (key.verify_signature(algorithm, message, signature.signature())).is_ok()
            });
        if !is_signed {
            return Err(CertificateError::BadSignature.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = public_key(certificate)?;
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// The key of a certificate of any version. The server must prove that it holds this even where the
/// certificate is not checked, because channel binding rests on that.
fn public_key(
    certificate: &CertificateDer<'_>,
) -> Result<SubjectPublicKeyInfoDer<'static>, CertificateError> {
    // Only this parser reads version 1. Nothing comes to be trusted by it.
    let parsed = webpki::anchor_from_trusted_cert(certificate);
    let parsed = parsed.map_err(|_| CertificateError::BadEncoding)?;
    Ok(webpki::spki_for_anchor(&parsed))
}
