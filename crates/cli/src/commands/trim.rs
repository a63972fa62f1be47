use std::time::Duration;

use clap::{ArgGroup, Args};

use crate::{
    backend::{self, Access, Cut},
    failure::Outcome,
    settings::{Settings, duration},
    terminal,
};

/// Drop a store's oldest records
///
/// The other records keep their offsets. Objects that hold only dropped records are removed.
#[derive(Args)]
#[command(group = ArgGroup::new("cut").required(true), after_help = "Example:
  bucketlog trim events --older-than 30d")]
pub struct Trim {
    /// The store to trim
    store: String,
    /// Drop the records below this offset
    #[arg(long, group = "cut", value_name = "OFFSET")]
    before: Option<u64>,
    /// Drop the records that were pushed at least this long ago
    #[arg(long, group = "cut", value_name = "AGE", value_parser = duration)]
    older_than: Option<Duration>,
}

impl Trim {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let store = self.store.parse()?;
        let cut = match self.older_than {
            Some(age) => Cut::OlderThan(age),
            None => Cut::Before(self.before.unwrap_or_default()),
        };
        let first_offset = backend::with(settings, Access::Change, async |backend| {
            Ok(terminal::with_spinner("trimming", backend.trim(&store, cut)).await?)
        })
        .await?;
        terminal::note(format_args!("{store} now starts at offset {first_offset}"));
        Ok(())
    }
}
