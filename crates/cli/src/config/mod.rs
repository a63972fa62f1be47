//! The configuration file: `--config FILE`, or else `DIR/bucketlog.toml` if it is there.

mod file;
mod stores;
mod watch;

use bucketlog::{Error, ErrorKind, Options, Result, Rule};
pub use file::ConfigFile;
use serde::Deserialize;
use stores::StoreRule;

/// What the file says.
#[derive(Default)]
pub struct Config {
    pub rules: Vec<Rule>,
    /// What it was made from, if there is a file.
    text: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sections {
    #[serde(default)]
    stores: Vec<StoreRule>,
}

impl Config {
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

    fn parse(&self, text: String) -> Result<Config> {
        let sections: Sections =
            toml::from_str(&text).map_err(|cause| self.refusal(&text, &cause))?;
        let (folder, stores) = (self.folder(), sections.stores.into_iter());
        Ok(Config {
            rules: stores.map(|rule| rule.into_rule(&folder)).collect(),
            text: Some(text),
        })
    }

    fn refusal(&self, text: &str, cause: &toml::de::Error) -> Error {
        let at = cause.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(at).filter(|byte| *byte == b'\n').count();
        let why = cause.message().trim_end().replace('\n', "; ");
        let message = format!("{}, line {line}: {why}", self.path.display());
        Error::new(ErrorKind::InvalidInput, message)
    }
}
