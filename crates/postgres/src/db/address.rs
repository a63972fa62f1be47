//! Reading a `postgres://` URL. No message quotes it, since it may hold a password.

use std::path::PathBuf;

use bucketlog_types::{Error, ErrorKind, Result};
use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};

use super::{failure::causes, hosts::Host, parameters::Parameters, session::Session, tls::Check};

pub(super) struct Address {
    pub hosts: Vec<Host>,
    /// All that the driver needs, but for a host.
    pub config: Config,
    /// What `pool_mode` says.
    pub session: Option<Session>,
    pub check: Check,
    /// The file of trusted certificates. Without one, the system's are trusted.
    pub roots: Option<PathBuf>,
    /// The URL without its password and parameters.
    pub shown: String,
}

impl Address {
    pub fn parse(url: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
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

        let mut parameters = Parameters::new(query, &environment)?;
        let roots = parameters.get("sslrootcert").map(String::from);
        let (ssl_mode, check) = tls_mode(parameters.get("sslmode").as_deref(), roots.as_deref())?;
        let session = pool_mode(parameters.get("pool_mode").as_deref())?;
        // The driver knows neither the modes that verify nor the other two.
        parameters.remove(&["sslmode", "sslrootcert", "pool_mode"]);

        let at = if login.is_empty() { "" } else { "@" };
        let for_driver = |place: &str, parameters: &Parameters| {
            let url = format!("postgres://{login}{at}{place}?{}", parameters.to_query());
            url.parse::<Config>().map_err(|cause| {
                if query.contains("password=") {
                    invalid("its port or a parameter is wrong (a password must have & as %26)")
                } else {
                    invalid(&causes(&cause))
                }
            })
        };
        let hosts = Host::all_of(&for_driver(place, &parameters)?)
            .ok_or_else(|| invalid("its numbers of hosts, addresses and ports differ"))?;
        if hosts.is_empty() {
            return Err(invalid("it names no host"));
        }
        let uses_tcp = hosts.iter().any(|host| matches!(host, Host::Tcp { .. }));

        // A host cannot be taken out of a `Config`, so the URL is read again without them.
        parameters.remove(&["host", "hostaddr", "port"]);
        let database = place.find('/').map_or("", |slash| &place[slash..]);
        let mut config = for_driver(database, &parameters)?;
        // A standby would answer with less than has been acknowledged.
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.ssl_mode(ssl_mode);
        if config.get_application_name().is_none() {
            config.application_name("bucketlog");
        }
        if let (None, Some(password)) = (config.get_password(), environment("PGPASSWORD")) {
            config.password(password);
        }

        let user = login.split(':').next().unwrap_or_default();
        Ok(Self {
            hosts,
            config,
            session,
            check: if uses_tcp { check } else { Check::Nothing },
            roots: (roots.filter(|roots| roots != "system")).map(PathBuf::from),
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

fn pool_mode(mode: Option<&str>) -> Result<Option<Session>> {
    match mode {
        None => Ok(None),
        Some("session") => Ok(Some(Session::Own)),
        Some("transaction") => Ok(Some(Session::Borrowed)),
        Some(_) => Err(invalid("pool_mode is session or transaction")),
    }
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
    use std::time::Duration;

    use tokio_postgres::config::{ChannelBinding, SslNegotiation};

    use super::*;

    /// `variables` are `NAME=VALUE`, with spaces between them.
    fn parse(url: &str, variables: &str) -> Result<Address> {
        Address::parse(url, |wanted| {
            let mut all = variables.split(' ').filter_map(|pair| pair.split_once('='));
            all.find(|&(name, _)| name == wanted)
                .map(|(_, value)| value.to_owned())
        })
    }

    #[test]
    fn variables_say_how_to_connect_and_never_where_to() {
        let variables = "PGPASSWORD=p&w PGSSLMODE=verify-full PGSSLROOTCERT=/a%41&b.pem \
                         PGCHANNELBINDING=require PGSSLNEGOTIATION=direct PGCONNECT_TIMEOUT=7 \
                         PGAPPNAME=x PGHOST=other PGPORT=1 PGUSER=other PGDATABASE=other";
        let address = parse("postgres://h", variables).unwrap();
        assert_eq!(address.check, Check::IssuerAndName);
        assert_eq!(address.roots, Some("/a%41&b.pem".into()));
        let mut expected = Config::new();
        expected
            .password("p&w")
            .ssl_mode(SslMode::Require)
            .channel_binding(ChannelBinding::Require)
            .ssl_negotiation(SslNegotiation::Direct)
            .connect_timeout(Duration::from_secs(7))
            .application_name("x")
            .target_session_attrs(TargetSessionAttrs::ReadWrite);
        assert_eq!(address.config, expected);
        assert_eq!(address.hosts, parse("postgres://h:5432", "").unwrap().hosts);
    }

    #[test]
    fn the_url_wins_over_a_variable() {
        for (query, variables, mode, check) in [
            (
                "sslmode=require",
                "PGSSLMODE=wrong",
                SslMode::Require,
                Check::Nothing,
            ),
            (
                "sslmode=disable",
                "PGSSLROOTCERT=a",
                SslMode::Disable,
                Check::Nothing,
            ),
            (
                "sslrootcert=a",
                "PGSSLMODE=disable",
                SslMode::Require,
                Check::Issuer,
            ),
            (
                "",
                "PGSSLMODE= PGSSLROOTCERT=",
                SslMode::Prefer,
                Check::Nothing,
            ),
        ] {
            let address = parse(&format!("postgres://h/d?{query}"), variables).unwrap();
            assert_eq!(
                (address.config.get_ssl_mode(), address.check),
                (mode, check)
            );
        }
    }

    #[test]
    fn a_wrong_variable_is_refused_by_its_name() {
        for name in ["PGSSLMODE", "PGCHANNELBINDING", "PGCONNECT_TIMEOUT"] {
            let error = parse("postgres://h/d", &format!("{name}=on"))
                .err()
                .unwrap();
            assert!(error.to_string().starts_with(name), "{error}");
        }
    }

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
            let address = parse(url, "").unwrap();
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
            "postgres://u:secret@h/d?pool_mode=statement",
            "postgres://u:secret@a,b/d?hostaddr=127.0.0.1",
            "postgres://u:secret@a,b/d?port=1",
            "postgres://h/d?password=x@secret",
            "postgres://u@h/d&password=secret",
            "postgres://h/d?password=x&secret=1",
        ] {
            let error = parse(url, "").err().expect(url);
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(!error.to_string().contains("secret"), "{error}");
        }
    }
}
