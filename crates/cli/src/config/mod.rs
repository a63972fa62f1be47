//! The configuration file: `--config FILE`, or else `DIR/bucketlog.toml` if it is there.

mod file;
mod stores;
mod tokens;
mod watch;

use bucketlog::{Error, ErrorKind, Options, Result, Rule};
use bucketlog_server::Token;
pub use file::ConfigFile;
use serde::Deserialize;
use stores::StoreRule;
use tokens::TokenBlock;
use toml::Spanned;

/// What the file says.
#[derive(Default)]
pub struct Config {
    pub rules: Vec<Rule>,
    pub tokens: Vec<Token>,
    /// What it was made from, if there is a file.
    text: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sections {
    #[serde(default)]
    stores: Vec<StoreRule>,
    #[serde(default)]
    tokens: Vec<Spanned<TokenBlock>>,
}

impl Config {
    pub fn is_from_a_file(&self) -> bool {
        self.text.is_some()
    }

    pub fn add_rules_to(&self, options: Options) -> Options {
        self.rules.iter().cloned().fold(options, Options::rule)
    }
}

impl ConfigFile {
    pub async fn load(&self) -> Result<Config> {
        match self.text().await? {
            Some(text) => self.parse(text),
            None => Ok(Config::default()),
        }
    }

    /// Adds `block` at the file's end, which it creates if need be. It leaves a file that would be invalid as it is.
    pub async fn add(&self, block: &str) -> Result<()> {
        let text = self.or_absent().text().await?.unwrap_or_default();
        let addition = if text.is_empty() {
            block.to_owned()
        } else {
            format!("\n{block}")
        };
        self.parse(text + &addition)?;
        self.append(addition).await
    }

    fn parse(&self, text: String) -> Result<Config> {
        let sections: Sections = toml::from_str(&text).map_err(|cause| {
            self.refusal(
                &text,
                cause.span().map_or(0, |span| span.start),
                cause.message(),
            )
        })?;
        let tokens =
            tokens::check(sections.tokens).map_err(|(at, why)| self.refusal(&text, at, &why))?;
        let (folder, stores) = (self.folder(), sections.stores.into_iter());
        Ok(Config {
            rules: stores.map(|rule| rule.into_rule(&folder)).collect(),
            tokens,
            text: Some(text),
        })
    }

    fn refusal(&self, text: &str, at: usize, why: &str) -> Error {
        let line = 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        let why = why.trim_end().replace('\n', "; ");
        let message = format!("{}, line {line}: {why}", self.path.display());
        Error::new(ErrorKind::InvalidInput, message)
    }
}
