//! The flags that all subcommands share, and their variables.

use std::{path::PathBuf, time::Duration};

use bucketlog::{Codec, ConfigFile, Declaration, Options, StoreName};
use bucketlog_types::parse_duration;
use bytesize::ByteSize;
use clap::{
    Args,
    builder::{BoolishValueParser, NonEmptyStringValueParser},
};

use crate::tables::Tables;

const SERVER: &str = "Through a server";

#[derive(Args, Clone)]
#[command(next_help_heading = "Storage")]
pub struct Settings {
    /// The directory for local state
    #[arg(
        long,
        global = true,
        env = "BUCKETLOG_DIR",
        default_value = "./bucketlog-data"
    )]
    pub dir: PathBuf,

    /// The configuration file, with rules for each store [default: DIR/bucketlog.toml, if it is there]
    #[arg(long, global = true, env = "BUCKETLOG_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Where records are kept for good: s3://NAME/PREFIX, gs://NAME/PREFIX, az://CONTAINER/PREFIX or a path. DIR remembers it [default: DIR/objects]
    #[arg(long, global = true, env = "BUCKETLOG_BUCKET", value_parser = NonEmptyStringValueParser::new())]
    pub bucket: Option<String>,

    /// Read only from the bucket, with no DIR. Records that are still buffered do not show
    #[arg(long, global = true, env = "BUCKETLOG_BUCKET_ONLY", value_parser = BoolishValueParser::new())]
    pub bucket_only: bool,

    /// How new objects are compressed: snappy or zstd [default: snappy]
    #[arg(long, global = true, env = "BUCKETLOG_CODEC")]
    pub codec: Option<Codec>,

    /// Move a store's buffered records to the bucket once they take this much [default: 16MiB]
    #[arg(long, global = true, env = "BUCKETLOG_FLUSH_BYTES", value_name = "SIZE", value_parser = size)]
    pub flush_bytes: Option<u64>,

    /// Move a store's buffered records to the bucket once the oldest is this old [default: 60s]
    #[arg(long, global = true, env = "BUCKETLOG_FLUSH_AGE", value_name = "AGE", value_parser = parse_duration)]
    pub flush_age: Option<Duration>,

    /// Refuse pushes while this much waits for the bucket [default: 8GiB; 256MiB with --buffer bucket]
    #[arg(long, global = true, env = "BUCKETLOG_MAX_BUFFER", value_name = "SIZE", value_parser = size)]
    pub max_buffer: Option<u64>,

    /// How long to wait for a silent node before another takes over its upload [default: 150s]
    #[arg(long, global = true, env = "BUCKETLOG_LEASE", value_name = "TIME", value_parser = parse_duration)]
    pub lease: Option<Duration>,

    /// Keep the buffer and the list of objects in this database, shared by several nodes, in place of DIR
    #[arg(long, global = true, env = "BUCKETLOG_POSTGRES", value_name = "URL", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    pub postgres: Option<String>,

    /// Work through this server [default: the one that holds DIR, if any does]
    #[arg(long, global = true, help_heading = SERVER, env = "BUCKETLOG_URL", hide_env_values = true)]
    pub url: Option<String>,

    /// The token for --url. The variable keeps it out of `ps`
    #[arg(long, global = true, help_heading = SERVER, env = "BUCKETLOG_TOKEN", hide_env_values = true, allow_hyphen_values = true)]
    pub token: Option<String>,

    /// How long to keep trying a server, or a followed database or bucket, that has stopped answering
    #[arg(long, global = true, help_heading = SERVER, env = "BUCKETLOG_RETRY_FOR", value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    pub retry_for: Duration,

    /// Whether `--dir` is on the command line, and so cannot be a leftover in the environment.
    #[arg(skip)]
    pub dir_is_named: bool,

    /// The `--retain` of `merge`.
    #[arg(skip)]
    pub retain: Option<Duration>,

    /// Whether the command does the retention, expiry and merging that are due. Only such a command
    /// brings its file's rules to the bucket's copy.
    #[arg(skip)]
    pub applies_rules: bool,

    /// The one store that the command names, and so the only one that its rules may change.
    #[arg(skip)]
    pub named_store: Option<StoreName>,
}

impl Settings {
    /// These settings, for a command that applies the rules to `store`, or to all.
    pub fn applying_rules_to(&self, store: Option<&StoreName>) -> Self {
        Self {
            applies_rules: true,
            named_store: store.cloned(),
            ..self.clone()
        }
    }

    pub fn config_file(&self) -> ConfigFile {
        match &self.config {
            Some(path) => ConfigFile::new(path),
            None => ConfigFile::in_directory(&self.dir),
        }
    }

    /// The options of a command: its flags, and the rules of its file or else of the bucket's copy.
    pub async fn options(&self) -> bucketlog::Result<Options> {
        let options = self.options_of_flags();
        Ok(match self.config_file().load().await?.rules {
            Some(rules) if !self.applies_rules => rules.into_iter().fold(options, Options::rule),
            rules => {
                let mut declaration = Declaration::default();
                declaration.rules = rules;
                options.declare(declaration)
            }
        })
    }

    pub fn options_of_flags(&self) -> Options {
        let options = Tables::new(None).add_to(Options::default());
        let options = set(
            options,
            self.named_store.clone(),
            Options::apply_rules_only_to,
        );
        let options = set(options, self.codec, Options::codec);
        let options = set(options, self.flush_bytes, Options::flush_bytes);
        let options = set(options, self.flush_age, Options::flush_age);
        let options = set(options, self.max_buffer, Options::max_buffer);
        let options = set(options, self.retain, Options::retain);
        set(options, self.lease, Options::lease)
    }
}

/// Calls one of a builder's setters if there is a value for it.
pub fn set<B, T>(builder: B, value: Option<T>, setter: impl FnMut(B, T) -> B) -> B {
    value.into_iter().fold(builder, setter)
}

/// Parses a size of at least one byte, such as `16MiB`.
pub fn size(text: &str) -> Result<u64, &'static str> {
    match text.parse() {
        Ok(ByteSize(0)) => Err("a size must be more than 0"),
        Ok(ByteSize(bytes)) => Ok(bytes),
        Err(_) => Err("write a size as in 4096, 64KiB, 16MiB or 8GiB"),
    }
}
