//! A URL's parameters, and libpq's variables for those that it leaves out.

use std::borrow::Cow;

use bucketlog_types::{Error, ErrorKind, Result};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

/// Each parameter that has a variable, and the values that it takes if they are few.
///
/// These say how to connect, and never where to. With `PGDATABASE` or `PGPORT`, a variable that was
/// meant for another program could send records to another database.
const VARIABLES: &[(&str, &str, &[&str])] = &[
    (
        "sslmode",
        "PGSSLMODE",
        &[
            "disable",
            "allow",
            "prefer",
            "require",
            "verify-ca",
            "verify-full",
        ],
    ),
    ("sslrootcert", "PGSSLROOTCERT", &[]),
    (
        "sslnegotiation",
        "PGSSLNEGOTIATION",
        &["postgres", "direct"],
    ),
    (
        "channel_binding",
        "PGCHANNELBINDING",
        &["disable", "prefer", "require"],
    ),
    ("connect_timeout", "PGCONNECT_TIMEOUT", &[]),
    ("application_name", "PGAPPNAME", &[]),
];

/// Whoever sets one of these expects a protection that the driver does not have.
const UNSUPPORTED: &[&str] = &[
    "PGREQUIREAUTH",
    "PGREQUIREPEER",
    "PGREQUIRESSL",
    "PGSSLCERT",
    "PGSSLCRL",
    "PGSSLCRLDIR",
    "PGSSLMINPROTOCOLVERSION",
];

/// Each is `NAME=VALUE`, encoded as in a URL.
pub(super) struct Parameters(Vec<String>);

impl Parameters {
    pub fn new(query: &str, environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let given = query.split('&').filter(|parameter| !parameter.is_empty());
        let mut parameters = Self(given.map(str::to_owned).collect());
        let read = |variable| environment(variable).filter(|value| !value.is_empty());
        let url_names_roots = parameters.get("sslrootcert").is_some();
        for &(name, variable, choices) in VARIABLES {
            let Some(value) = read(variable).filter(|_| parameters.get(name).is_none()) else {
                continue;
            };
            check_variable(variable, &value, choices)?;
            // A URL that names its roots asks for a check, which no variable may turn off.
            if !(name == "sslmode" && value == "disable" && url_names_roots) {
                let value = utf8_percent_encode(&value, NON_ALPHANUMERIC);
                parameters.0.push(format!("{name}={value}"));
            }
        }
        for variable in UNSUPPORTED
            .iter()
            .filter(|variable| read(variable).is_some())
        {
            tracing::warn!(
                "{variable} has no effect on bucketlog; secure the connection with sslmode=verify-full"
            );
        }
        Ok(parameters)
    }

    /// The last value that is given.
    pub fn get(&self, name: &str) -> Option<Cow<'_, str>> {
        let value = (self.0.iter().rev()).find_map(|parameter| value_of(parameter, name))?;
        Some(percent_decode_str(value).decode_utf8_lossy())
    }

    pub fn remove(&mut self, names: &[&str]) {
        (self.0).retain(|parameter| names.iter().all(|name| value_of(parameter, name).is_none()));
    }

    pub fn to_query(&self) -> String {
        self.0.join("&")
    }
}

fn value_of<'a>(parameter: &'a str, name: &str) -> Option<&'a str> {
    parameter.strip_prefix(name)?.strip_prefix('=')
}

/// The driver would blame the URL.
fn check_variable(variable: &str, value: &str, choices: &[&str]) -> Result<()> {
    let expected = if variable == "PGCONNECT_TIMEOUT" && value.parse::<i64>().is_err() {
        "a number of seconds".to_owned()
    } else if !choices.is_empty() && !choices.contains(&value) {
        format!("one of {}", choices.join(", "))
    } else {
        return Ok(());
    };
    let message = format!("{variable} cannot be {value:?}; unset it, or make it {expected}");
    Err(Error::new(ErrorKind::InvalidInput, message))
}
