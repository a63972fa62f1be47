//! Reading a `postgres://` URL. No message quotes it, since it may hold a password.

use std::{path::PathBuf, time::Duration};

use bucketlog_types::{Error, ErrorKind, Result};
use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};

use super::{failure::causes, tls::Check};

/// Short, so that the next of several hosts gets its turn.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Address {
    pub config: Config,
    pub check: Check,
    /// The file of trusted certificates. Without one, the system's are trusted.
    pub roots: Option<PathBuf>,
    /// The URL without its password and parameters.
    pub shown: String,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let url = url.trim();
        let rest = (url.strip_prefix("postgres://"))
            .or_else(|| url.strip_prefix("postgresql://"))
            .ok_or_else(|| invalid("it does not begin with postgres://"))?;
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        // Read in another way than it was meant, a part of the password would pass for the host.
        if login.contains(['@', '/', '?']) {
            return Err(invalid(
                "a name, password or parameter must have @ as %40, / as %2F and ? as %3F",
            ));
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        if place.contains(['&', '=']) {
            return Err(invalid("its parameters must begin with ?"));
        }

        // The driver knows neither the modes that verify nor `sslrootcert`.
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => {
                    roots = Some(percent_decode_str(value).decode_utf8_lossy());
                }
                _ => others.push(parameter),
            }
        }
        let (ssl_mode, check) = tls_mode(mode, roots.as_deref())?;

        let at = if login.is_empty() { "" } else { "@" };
        let for_driver = format!("postgres://{login}{at}{place}?{}", others.join("&"));
        let mut config: Config = for_driver.parse().map_err(|cause| {
            if query.contains("password=") {
                invalid("its port or a parameter is wrong (a password must have & as %26)")
            } else {
                invalid(&causes(&cause))
            }
        })?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("it names no host"));
        }
        // A standby would answer with less than has been acknowledged.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.ssl_mode(ssl_mode);
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_application_name().is_none() {
            config.application_name("bucketlog");
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }

        let user = login.split(':').next().unwrap_or_default();
        Ok(Self {
            config,
            check,
            roots: (roots.filter(|roots| roots != "system")).map(|path| PathBuf::from(&*path)),
            shown: format!("postgres://{user}{at}{place}"),
        })
    }
}

/// As in libpq, naming root certificates is asking for them to be used.
fn tls_mode(mode: Option<&str>, roots: Option<&str>) -> Result<(SslMode, Check)> {
    let implied = match roots {
        None => Check::Nothing,
        // Anyone can get some certificate from a public authority, so only its name counts.
        Some("system") => Check::IssuerAndName,
        Some(_) => Check::Issuer,
    };
    Ok(match mode {
        Some("disable") => (SslMode::Disable, Check::Nothing),
        None | Some("allow" | "prefer") if roots.is_none() => (SslMode::Prefer, implied),
        None | Some("allow" | "prefer" | "require") => (SslMode::Require, implied),
        Some("verify-ca") if roots.is_some() => (SslMode::Require, implied),
        Some("verify-ca" | "verify-full") => (SslMode::Require, Check::IssuerAndName),
        Some(_) => {
            return Err(invalid(
                "sslmode is disable, prefer, require, verify-ca or verify-full",
            ));
        }
    })
}

fn invalid(fault: &str) -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        format!(
            "the PostgreSQL URL cannot be used: {fault}; its form is \
             postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE&sslrootcert=FILE"
        ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_that_is_shown_has_no_password() {
        for (url, shown) in [
            ("postgres://u:s%40t@h:1/d", "postgres://u@h:1/d"),
            (" postgresql://h/d?password=s%40t\n", "postgres://h/d"),
            (
                "postgres://u:s%40t@a,b/d?sslmode=require&application_name=x",
                "postgres://u@a,b/d",
            ),
        ] {
            let address = Address::parse(url).unwrap();
            assert_eq!(address.shown, shown);
            assert_eq!(address.config.get_password(), Some(&b"s@t"[..]));
        }
    }

    #[test]
    fn a_wrong_url_is_refused_with_no_part_of_its_password() {
        for url in [
            "host=h password=secret",
            "mysql://u:secret@h/d",
            "postgres://u:x@secret@h/d",
            "postgres://u:x/secret@h/d",
            "postgres://u:x?secret@h/d",
            "postgres://u:secret/d",
            "postgres://u:secret@/d",
            "postgres://u:secret@h/d?sslmode=on",
            "postgres://u:secret@h/d?unknown=1",
            "postgres://h/d?password=x@secret",
            "postgres://u@h/d&password=secret",
            "postgres://h/d?password=x&secret=1",
        ] {
            let error = Address::parse(url).err().expect(url);
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
