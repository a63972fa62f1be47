mod bucket_only;
mod following;

use std::{
    net::{SocketAddr, ToSocketAddrs},
    time::Duration,
};

use bucketlog::ErrorKind;
use bucketlog_server::{Options, Server};
use bucketlog_types::{parse_duration, parse_retention};
use clap::{Args, builder::BoolishValueParser};

use self::following::Following;
use crate::{
    backend::{self, BufferPlace},
    failure::{Failure, Outcome},
    interrupt,
    settings::{Settings, set, size},
    tables::Tables,
};

/// Serve the stores over HTTP
///
/// Other commands on the same DIR then work through this server. SIGTERM or Ctrl-C finishes the
/// requests under way, flushes, and stops. With --bucket-only the server only reads what is in the
/// bucket, and any number of such servers may run beside the writer.
#[derive(Args)]
#[command(after_help = "Examples:
  bucketlog serve
  curl -d '{\"a\":1}' localhost:7430/v1/stores/events/records
  bucketlog serve --bucket-only --bucket s3://my-bucket/prod")]
pub struct Serve {
    /// The address and port. Beyond loopback it needs a token, or --no-auth
    #[arg(long, env = "BUCKETLOG_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:7430", value_parser = address)]
    listen: SocketAddr,

    /// The token that may do everything. The variable keeps it out of `ps`
    #[arg(
        long,
        env = "BUCKETLOG_WRITE_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    write_token: Option<String>,

    /// The token that may only read
    #[arg(
        long,
        env = "BUCKETLOG_READ_TOKEN",
        value_name = "TOKEN",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    read_token: Option<String>,

    /// Accept JWTs that are signed with HS256 and this key, of at least 32 bytes, and have the claims
    /// `stores`, `rights` and `exp`
    #[arg(
        long,
        env = "BUCKETLOG_JWT_SECRET",
        value_name = "SECRET",
        hide_env_values = true,
        allow_hyphen_values = true
    )]
    jwt_secret: Option<String>,

    /// Let pages from this origin, such as https://app.example.com, call the server, or from any with '*'. May be repeated
    #[arg(
        long,
        env = "BUCKETLOG_ALLOW_ORIGIN",
        value_name = "ORIGIN",
        value_delimiter = ','
    )]
    allow_origin: Vec<String>,

    /// Serve without a token, also beyond loopback or after there have been tokens: anyone who reaches the port can do everything
    #[arg(long, env = "BUCKETLOG_NO_AUTH", value_parser = BoolishValueParser::new())]
    no_auth: bool,

    /// Without a token, also answer requests for these host names, or for any with '*'
    #[arg(
        long,
        env = "BUCKETLOG_ALLOW_HOST",
        value_name = "NAMES",
        value_delimiter = ','
    )]
    allow_host: Vec<String>,

    /// Where pushed records wait for their flush. With `bucket`, this takes over from the server before [default: disk]
    #[arg(long, env = "BUCKETLOG_BUFFER", value_name = "PLACE")]
    buffer: Option<BufferPlace>,

    /// With --buffer bucket, the least time between two writes to the bucket, unless 256KiB wait [default: 100ms]
    #[arg(long, env = "BUCKETLOG_BUFFER_INTERVAL", value_name = "TIME", value_parser = parse_duration)]
    buffer_interval: Option<Duration>,

    /// Trim each object once all its records are this old [default: keep for ever]
    #[arg(long, env = "BUCKETLOG_RETAIN", value_name = "AGE", value_parser = parse_retention)]
    retain: Option<Duration>,

    /// Write a table's next file this long after its last, or sooner if it is large [default: 1h]
    #[arg(long, env = "BUCKETLOG_TABLE_INTERVAL", value_name = "TIME", value_parser = parse_duration)]
    table_interval: Option<Duration>,

    /// Refuse a body past this size, as sent or decompressed [default and most: 64MiB]
    #[arg(long, env = "BUCKETLOG_MAX_BODY", value_name = "SIZE", value_parser = memory)]
    max_body: Option<usize>,

    /// Hold at most this much of large bodies at a time [default: 256MiB]
    #[arg(long, env = "BUCKETLOG_MAX_IN_FLIGHT", value_name = "SIZE", value_parser = memory)]
    max_in_flight: Option<usize>,

    /// Stream at most this many reads at a time, followers included [default: 4096]
    #[arg(long, env = "BUCKETLOG_MAX_READS", value_name = "N")]
    max_reads: Option<usize>,

    /// Let all reads and exports together hold this much. Past it they wait [default: 256MiB]
    #[arg(long, env = "BUCKETLOG_MAX_READ_MEMORY", value_name = "SIZE", value_parser = size)]
    max_read_memory: Option<u64>,

    /// Refuse a body that falls this far behind 8 KiB a second [default: 10s]
    #[arg(long, env = "BUCKETLOG_SENDER_TIMEOUT", value_name = "TIME", value_parser = parse_duration)]
    sender_timeout: Option<Duration>,

    /// Break a connection that takes nothing of its reply for this long [default: 5m]
    #[arg(long, env = "BUCKETLOG_READER_TIMEOUT", value_name = "TIME", value_parser = parse_duration)]
    reader_timeout: Option<Duration>,

    /// Take at most this long to finish requests and flush, when stopping [default: 20s]
    #[arg(long, env = "BUCKETLOG_SHUTDOWN_TIMEOUT", value_name = "TIME", value_parser = parse_duration)]
    shutdown_timeout: Option<Duration>,
}

impl Serve {
    pub async fn run(self, settings: &Settings) -> Outcome {
        if settings.url.is_some() {
            let message =
                "serve takes its address from --listen; leave out --url, and its variable";
            return Err(Failure::Usage(message.into()));
        }
        if settings.bucket_only {
            return self.run_bucket_only(settings).await;
        }
        let file = settings.config_file();
        let config = file.load().await?;
        let following = Following::new(&self, settings, &config)?;
        // The port comes first, so that a refusal creates no directory.
        let server = self.bind(settings, &following).await?;
        let stop = interrupt::catch()?;
        let options = settings
            .options_of_flags()
            .declare(following.first_declaration(&config));
        let options = set(
            options,
            self.max_read_memory,
            bucketlog::Options::max_read_memory,
        );
        let tables = Tables::new(self.table_interval);
        let buffer = (self.buffer, self.buffer_interval);
        let is_in_bucket = self.buffer == Some(BufferPlace::Bucket);
        let (store, _serving) = tokio::select! {
            store = backend::open_to_serve(settings, buffer, tables.add_to(options)) => store?,
            // A start that is called off must not go on to oust the server that runs.
            () = stop.cancelled(), if is_in_bucket => return Ok(()),
        };
        tracing::info!("objects go to {}", store.bucket_address());
        let dir = settings.postgres.is_none().then_some(&settings.dir);
        let server = set(server, dir, Server::announce_in);
        let stores = store.clone();
        match stop.run_until_cancelled(following.start(&store)).await {
            Some(Ok(())) => {}
            called_off => return Ok(store.close().await.and(called_off.unwrap_or(Ok(())))?),
        }
        tokio::select! {
            stopped = server.run(store, stop.cancelled()) => Ok(stopped?),
            never = tables.keep(&stores, &stop) => match never {},
            never = following.follow_copy(&stores) => match never {},
            never = file.watch(config, |config| following.follow_file(&stores, config)) => match never {},
        }
    }

    async fn bind(&self, settings: &Settings, following: &Following) -> Outcome<Server> {
        let bind = || Server::bind(self.listen, self.options().tokens(following.tokens.clone()));
        let mut server = bind().await;
        // The address may need a token, and the tokens may be only in the bucket's copy.
        if (server.as_ref()).is_err_and(|refusal| refusal.kind() == ErrorKind::InvalidInput)
            && following.require_token_if_known(settings).await
        {
            server = bind().await;
        }
        server.map_err(usage_if_invalid)
    }

    fn has_flag_token(&self) -> bool {
        self.write_token.is_some() || self.read_token.is_some() || self.jwt_secret.is_some()
    }

    fn options(&self) -> Options {
        let options = Options::default().no_auth(self.no_auth);
        let options = self.allow_host.iter().fold(options, Options::allow_host);
        let options = set(options, self.write_token.as_ref(), Options::write_token);
        let options = set(options, self.read_token.as_ref(), Options::read_token);
        let options = set(options, self.jwt_secret.as_ref(), Options::jwt_secret);
        let options = self
            .allow_origin
            .iter()
            .fold(options, Options::allow_origin);
        let options = set(options, self.max_body, Options::max_body);
        let options = set(options, self.max_in_flight, Options::max_in_flight);
        let options = set(options, self.max_reads, Options::max_reads);
        let options = set(options, self.sender_timeout, Options::sender_timeout);
        let options = set(options, self.reader_timeout, Options::reader_timeout);
        set(options, self.shutdown_timeout, Options::shutdown_timeout)
    }
}

fn usage_if_invalid(error: bucketlog::Error) -> Failure {
    match error.kind() {
        ErrorKind::InvalidInput => Failure::Usage(error.to_string()),
        _ => error.into(),
    }
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let advice = "write it as in 127.0.0.1:7430, 0.0.0.0:7430 or [::1]:7430";
    let addresses = (text.to_socket_addrs()).map_err(|cause| format!("{cause}; {advice}"))?;
    (addresses.min_by_key(SocketAddr::is_ipv6)).ok_or_else(|| advice.to_owned())
}

fn memory(text: &str) -> Result<usize, &'static str> {
    size(text).map(|bytes| bytes.try_into().unwrap_or(usize::MAX))
}
