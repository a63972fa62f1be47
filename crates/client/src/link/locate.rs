//! What the command adds to a link: a server that it finds by its directory, and the names of its flags.

use async_trait::async_trait;
use bucketlog_types::Result;

/// Finds a server anew for each request: a restarted one has another token, and maybe another port.
#[async_trait]
pub trait Locate: Send + Sync + 'static {
    /// Where it is now, or `None` if it has stopped.
    async fn locate(&self) -> Result<Option<Located>>;
}

/// One run of a server.
#[allow(missing_debug_implementations, reason = "it holds a secret")]
#[allow(clippy::exhaustive_structs, reason = "the command builds it")]
pub struct Located {
    /// Its address.
    pub url: String,
    /// A token that it accepts.
    pub token: String,
    /// What its `/healthz` calls this run.
    pub instance: String,
}

/// What a message tells its reader to use.
#[derive(Debug, Clone, Copy)]
#[allow(clippy::exhaustive_structs, reason = "the command builds it")]
pub struct Hints {
    /// To name the server.
    pub url: &'static str,
    /// To give a token.
    pub token: &'static str,
    /// To start a read at an offset.
    pub offset: &'static str,
}

impl Hints {
    pub(super) const LIBRARY: Self = Self {
        url: "Client::new",
        token: "Client::token",
        offset: "offset",
    };
}
