//! Keeps a stranger's web page from using a visitor's browser against the server.

use std::net::IpAddr;

use axum::http::{
    HeaderName,
    header::{HOST, ORIGIN},
    request::Parts,
};

use crate::{
    Options,
    access::{Origins, forbidden},
    refusal::Refusal,
};

static FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

pub(super) struct Site {
    any_address: bool,
    hosts: Vec<String>,
    origins: Origins,
}

impl Site {
    pub fn new(options: &Options, origins: Origins) -> Self {
        Self {
            any_address: options.no_auth,
            hosts: options.hosts.clone(),
            origins,
        }
    }

    /// All that a server without tokens asks of a request.
    pub fn check(&self, request: &Parts) -> Result<(), Refusal> {
        let knows = |host| str::from_utf8(host).is_ok_and(|host| self.knows(host));
        if !host(request).is_none_or(knows) {
            return Err(forbidden(
                "without a token, this server does not answer to that Host; \
                 use its address, or start it with --allow-host NAME or with a token",
            ));
        }
        if self.is_from_a_stranger(request) {
            return Err(forbidden(
                "without a token, this server refuses pages from other origins; \
                 start it with a token, and with --allow-origin",
            ));
        }
        Ok(())
    }

    /// Whether a page sent this that is neither the server's own nor from an allowed origin.
    pub fn is_from_a_stranger(&self, request: &Parts) -> bool {
        let origin = request.headers.get(ORIGIN);
        if origin.is_some_and(|origin| self.origins.allows(origin)) {
            return false;
        }
        let is_own = |origin: &[u8]| {
            let rest = (origin.strip_prefix(b"http://")).or(origin.strip_prefix(b"https://"));
            rest.zip(host(request))
                .is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        // A browser leaves `Origin` off some GETs, such as a script's. This header tells those.
        let site = request.headers.get(&FETCH_SITE);
        origin.is_some_and(|origin| !is_own(origin.as_bytes()))
            || site.is_some_and(|site| site != "same-origin" && site != "none")
    }

    /// Whether `host`, with or without a port, is one that no stranger can point at this machine.
    fn knows(&self, host: &str) -> bool {
        let name = match host.rsplit_once(':') {
            Some((name, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => name,
            _ => host,
        };
        let is_known = match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => self.any_address || address.to_canonical().is_loopback(),
            Err(_) => name.eq_ignore_ascii_case("localhost"),
        };
        let allows = |allowed: &String| allowed == "*" || allowed.eq_ignore_ascii_case(name);
        is_known || self.hosts.iter().any(allows)
    }
}

fn host(request: &Parts) -> Option<&[u8]> {
    let in_target = request.uri.authority().map(|host| host.as_str().as_bytes());
    (request.headers.get(HOST).map(|host| host.as_bytes())).or(in_target)
}
