//! Says in plain words why a server's certificate was refused.

use std::{error::Error, io};

use rustls::CertificateError as Fault;

/// What is wrong with the certificate and the way out, if that is the cause of `error`.
pub fn fault_in(error: &(dyn Error + 'static)) -> Option<&'static str> {
    if let Some(rustls::Error::InvalidCertificate(fault)) = error.downcast_ref() {
        return Some(match fault {
            Fault::Expired | Fault::ExpiredContext { .. } => {
                "has expired; renew it, or check this machine's clock"
            }
            Fault::NotValidForName | Fault::NotValidForNameContext { .. } => {
                "is for another name; use that name in the URL"
            }
            _ => {
                "is not trusted; have it signed by an authority in the system's root certificates, \
                 or on Linux in SSL_CERT_FILE"
            }
        });
    }
    // The source of an I/O error passes over the error that it wraps.
    match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => fault_in(wrapped),
        None => fault_in(error.source()?),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_untrusted_certificate_is_found_under_the_errors_that_wrap_it() {
        let refused = rustls::Error::InvalidCertificate(Fault::UnknownIssuer);
        let wrapped = io::Error::other(io::Error::other(refused));
        assert!(fault_in(&wrapped).is_some_and(|words| words.starts_with("is not trusted")));
        assert_eq!(fault_in(&io::Error::other("connection refused")), None);
    }
}
