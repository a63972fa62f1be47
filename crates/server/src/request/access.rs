//! Who may read, and who may write.
//!
//! With a token configured, the token alone decides: a browser never adds one by itself. Without
//! one, whoever reaches the port is trusted, so a browser must not be made to reach it for a stranger.

use std::{borrow::Cow, net::IpAddr, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{
        StatusCode,
        header::{AUTHORIZATION, HOST, ORIGIN},
        request::Parts,
    },
};
use subtle::ConstantTimeEq;

use crate::{Options, app::App, options::Token, reply::Refusal};

/// A request that may read.
pub(crate) struct MayRead(pub Arc<App>);

/// A request that may change stores.
pub(crate) struct MayWrite(pub Arc<App>);

impl FromRequestParts<Arc<App>> for MayRead {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        app.access.rights(parts).map(|_| Self(Arc::clone(app)))
    }
}

impl FromRequestParts<Arc<App>> for MayWrite {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Refusal> {
        (app.access.check_may_write(parts)).map(|()| Self(Arc::clone(app)))
    }
}

#[derive(Clone, Copy)]
enum Rights {
    Read,
    Write,
}

pub(crate) struct Access {
    /// For whoever can read the server's directory. It is worthless once this run has ended.
    pub local_token: Token,
    tokens: Vec<(Token, Rights)>,
    needs_token: bool,
    any_address: bool,
    hosts: Vec<String>,
}

impl Access {
    pub fn new(options: &Options, local_token: String) -> Self {
        let local_token = Token(local_token);
        let tokens = [
            (Some(local_token.clone()), Rights::Write),
            (options.write_token.clone(), Rights::Write),
            (options.read_token.clone(), Rights::Read),
        ];
        Self {
            local_token,
            tokens: (tokens.into_iter())
                .filter_map(|(token, rights)| Some((token?, rights)))
                .collect(),
            needs_token: options.has_token(),
            any_address: options.no_auth,
            hosts: options.hosts.clone(),
        }
    }

    pub fn check_may_write(&self, request: &Parts) -> Result<(), Refusal> {
        match self.rights(request)? {
            Rights::Write => Ok(()),
            Rights::Read => Err(forbidden("this token only reads; use the write token")),
        }
    }

    fn rights(&self, request: &Parts) -> Result<Rights, Refusal> {
        if !self.needs_token {
            return self.check_site(request).map(|()| Rights::Write);
        }
        let unauthorized = |why| Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", why);
        let offered = offered_token(request).ok_or_else(|| {
            unauthorized(
                "this server needs a token; give --token, or the header `Authorization: Bearer TOKEN`",
            )
        })?;
        let mut granted = None;
        for (token, rights) in &self.tokens {
            if token.0.as_bytes().ct_eq(offered.as_bytes()).into() {
                granted = Some(*rights);
            }
        }
        granted.ok_or_else(|| unauthorized("this server does not know that token; check it"))
    }

    fn check_site(&self, request: &Parts) -> Result<(), Refusal> {
        let header = |name: &str| (request.headers.get(name)).map(|value| value.as_bytes());
        let in_target = request.uri.authority().map(|host| host.as_str().as_bytes());
        let host = header(HOST.as_str()).or(in_target);
        if !host.is_none_or(|host| str::from_utf8(host).is_ok_and(|host| self.knows(host))) {
            return Err(forbidden(
                "without a token, this server does not answer to that Host; \
                 use its address, or start it with --allow-host NAME or with a token",
            ));
        }
        let is_own_origin = |origin: &[u8]| {
            let rest = (origin.strip_prefix(b"http://")).or(origin.strip_prefix(b"https://"));
            rest.zip(host)
                .is_some_and(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        // A browser leaves `Origin` off some GETs, such as a script's. The second header tells those.
        if header(ORIGIN.as_str()).is_none_or(is_own_origin)
            && matches!(
                header("sec-fetch-site"),
                None | Some(b"same-origin" | b"none")
            )
        {
            return Ok(());
        }
        Err(forbidden(
            "without a token, this server refuses pages from other origins; start it with a token",
        ))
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

/// The bearer token, or else `?token=`, for links and `EventSource`, which cannot set a header.
fn offered_token(request: &Parts) -> Option<Cow<'_, str>> {
    let in_header = || {
        let value = request.headers.get(AUTHORIZATION)?.to_str().ok()?;
        let (scheme, token) = value.split_once(' ')?;
        (scheme.eq_ignore_ascii_case("bearer")).then(|| token.trim().into())
    };
    in_header().or_else(|| {
        form_urlencoded::parse(request.uri.query()?.as_bytes())
            .find_map(|(name, value)| (name == "token").then_some(value))
    })
}

fn forbidden(message: &str) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, "forbidden", message)
}
