//! One attempt at one request, and what became of it.

use std::{
    fmt::Display,
    iter,
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use bucketlog::{Error, ErrorKind, Offset, Result};
use bucketlog_server::{
    LocalServer,
    wire::{ErrorReply, header::INSTANCE},
};
use bytes::Bytes;
use reqwest::{Client, Method, RequestBuilder, Response, StatusCode, Url, redirect};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{
    call::{ANSWER_TIME, Call},
    certificate,
    decode::{CODINGS, Decoded},
    retry::{Miss, Patience},
};
use crate::failure::{Failure, Outcome};

const CONNECT_TIME: Duration = Duration::from_secs(5);

/// Less than the 30 seconds after which the server closes an idle connection.
const IDLE_TIME: Duration = Duration::from_secs(15);

pub struct Link {
    client: Client,
    server: Server,
    /// The server, in messages.
    name: String,
    retry_for: Duration,
    /// Within one machine, compressing takes longer than sending.
    is_far: bool,
}

enum Server {
    At {
        url: Url,
        token: Option<String>,
    },
    /// Found anew for each request: a restarted server has another token, and maybe another port.
    Holding(PathBuf),
}

impl Link {
    pub fn to_url(url: &str, token: Option<&str>, retry_for: Duration) -> Outcome<Self> {
        // The text stays out of the message, as it may hold a secret.
        let url = Url::parse(url).ok().filter(|url| {
            let has_secret = !url.username().is_empty() || url.password().is_some();
            matches!(url.scheme(), "http" | "https") && !has_secret && url.query().is_none()
        });
        let url = url.ok_or_else(|| {
            Failure::Usage(
                "write --url as in http://127.0.0.1:7430, and give any token with --token".into(),
            )
        })?;
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        if token.is_some_and(|token| !token.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Failure::Usage(
                "a token has only ASCII letters, digits and punctuation; check --token".into(),
            ));
        }
        Ok(Self {
            client: client(url.scheme() == "https", !is_loopback(&url))?,
            name: format!("the server at {}", url.as_str().trim_end_matches('/')),
            is_far: !is_loopback(&url),
            server: Server::At {
                url,
                token: token.map(str::to_owned),
            },
            retry_for,
        })
    }

    pub fn to_holder_of(dir: &Path, retry_for: Duration) -> Result<Self> {
        Ok(Self {
            client: client(false, false)?,
            name: format!("the server that holds {}", dir.display()),
            is_far: false,
            server: Server::Holding(dir.to_owned()),
            retry_for,
        })
    }

    pub fn patience(&self) -> Patience {
        Patience::new(self.retry_for)
    }

    /// Whether this is the server that holds `dir`.
    pub async fn holds(&self, dir: &Path) -> Result<bool> {
        match (&self.server, LocalServer::find(dir).await?) {
            (Server::At { url, .. }, Some(holder)) => self.answers_as(url, &holder).await,
            _ => Ok(false),
        }
    }

    /// Sends the call, and parses its answer.
    pub async fn json<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Miss> {
        self.parse(self.send(call).await?).await
    }

    pub async fn parse<T: DeserializeOwned>(&self, reply: Response) -> Result<T, Miss> {
        let body = self.body_of(reply).await?;
        serde_json::from_slice(&body).map_err(|cause| Miss::Unanswered(self.strange_reply(cause)))
    }

    /// Like [`send`](Self::send), for a long answer, which a server elsewhere is asked to compress.
    pub async fn download(&self, call: &Call) -> Result<Decoded, Miss> {
        let codings = if self.is_far { CODINGS } else { "identity" };
        let call = call.clone().header("accept-encoding", codings);
        Decoded::new(self.send(&call).await?)
            .map_err(|cause| Miss::Refused(self.strange_reply(cause)))
    }

    /// Sends the call, and gives the start of a successful answer.
    pub async fn send(&self, call: &Call) -> Result<Response, Miss> {
        let request = self.address(call).await.map_err(Miss::Unsent)?;
        let reply = self.in_time(call.answer_time, request.send()).await?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        match serde_json::from_slice::<ErrorReply>(&self.body_of(reply).await?) {
            Ok(refusal) if status == StatusCode::UNAUTHORIZED => {
                let mut message = format!(
                    "{} wants a valid token; give it with --token or BUCKETLOG_TOKEN",
                    self.name
                );
                if let Server::At { token: Some(_), .. } = self.server {
                    message += &format!(" ({})", refusal.error.message);
                }
                Err(Miss::Refused(Error::new(
                    Error::from(refusal).kind(),
                    message,
                )))
            }
            Ok(refusal) => Err(Miss::Refused(refusal.into())),
            // A proxy speaks, which may have passed the request on.
            Err(_) if status.is_server_error() => Err(Miss::Unanswered(self.unreachable(status))),
            Err(_) if status == StatusCode::TOO_MANY_REQUESTS => {
                Err(Miss::Unsent(self.unreachable(status)))
            }
            Err(_) => Err(Miss::Refused(self.strange_reply(status))),
        }
    }

    async fn address(&self, call: &Call) -> Result<RequestBuilder> {
        let dir = match &self.server {
            Server::At { url, token } => {
                return Ok(token
                    .iter()
                    .fold(call.to(&self.client, url), RequestBuilder::bearer_auth));
            }
            Server::Holding(dir) => dir,
        };
        let holder = LocalServer::find(dir).await?;
        let holder = holder.ok_or_else(|| self.unreachable("it has stopped"))?;
        let url = Url::parse(holder.url()).map_err(|cause| self.unreachable(cause))?;
        // From another container, that address may be another program's, which gets no token or record.
        if !self.answers_as(&url, &holder).await? {
            let message = format!("{url} is not {}; name that server with --url", self.name);
            return Err(Error::new(ErrorKind::Setup, message));
        }
        Ok(call.to(&self.client, &url).bearer_auth(holder.token()))
    }

    async fn answers_as(&self, url: &Url, holder: &LocalServer) -> Result<bool> {
        let request = Call::new(Method::GET, "healthz").to(&self.client, url);
        let reply = request.timeout(ANSWER_TIME).send().await;
        let reply = reply.map_err(|cause| self.unreachable(root_cause(&cause)))?;
        let instance = reply.headers().get(INSTANCE).cloned();
        // Only a connection that was read to its end is used again.
        reply.bytes().await.ok();
        Ok(instance.is_some_and(|instance| instance == holder.instance()))
    }

    async fn body_of(&self, reply: Response) -> Result<Bytes, Miss> {
        self.in_time(ANSWER_TIME, reply.bytes()).await
    }

    async fn in_time<T>(
        &self,
        time: Duration,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Miss> {
        match timeout(time, step).await {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(cause)) if cause.is_connect() => Err(match certificate::fault_in(&cause) {
                Some(fault) => {
                    let message = format!("the certificate of {} {fault}", self.name);
                    Miss::Refused(Error::new(ErrorKind::Setup, message))
                }
                None => Miss::Unsent(self.unreachable(root_cause(&cause))),
            }),
            Ok(Err(cause)) => Err(Miss::Unanswered(self.unreachable(root_cause(&cause)))),
            Err(_) => Err(Miss::Unanswered(self.unreachable("it is silent"))),
        }
    }

    fn unreachable(&self, cause: impl Display) -> Error {
        let message = format!(
            "no answer from {}: {cause}; check its address, and that it runs",
            self.name
        );
        Error::new(ErrorKind::Unavailable, message)
    }

    pub fn strange_reply(&self, fault: impl Display) -> Error {
        let message = format!(
            "the answer from {} is not bucketlog's ({fault}); check its address, and any proxy",
            self.name
        );
        Error::new(ErrorKind::Setup, message)
    }

    pub fn broke_off_at(&self, offset: Offset) -> Error {
        let message = format!(
            "{} broke off the read; go on with --offset {offset}",
            self.name
        );
        Error::new(ErrorKind::Unavailable, message)
    }
}

fn client(tls: bool, proxies: bool) -> Result<Client> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but is quick to build"
    )]
    let provider = rustls::crypto::ring::default_provider();
    // It fails only if there is a provider already.
    provider.install_default().ok();
    let mut builder = Client::builder()
        .user_agent(concat!("bucketlog/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIME)
        .pool_idle_timeout(IDLE_TIME)
        .redirect(redirect::Policy::none());
    if !tls {
        // A machine without root certificates can still speak plain HTTP.
        builder = builder.tls_certs_only([]);
    }
    if !proxies {
        builder = builder.no_proxy();
    }
    builder.build().map_err(|cause| {
        Error::new(
            ErrorKind::Setup,
            format!("cannot set up HTTP: {}", root_cause(&cause)),
        )
    })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn root_cause(error: &reqwest::Error) -> String {
    let chain = iter::successors(Some(error as &dyn std::error::Error), |error| {
        error.source()
    });
    chain.last().map(ToString::to_string).unwrap_or_default()
}
