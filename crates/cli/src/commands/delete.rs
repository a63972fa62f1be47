use std::io::{self, IsTerminal};

use bucketlog::{ErrorKind, StoreName};
use clap::Args;

use crate::{
    backend::{self, Access, Backend},
    failure::{Failure, Outcome},
    settings::Settings,
    terminal::{self, counted},
};

/// Delete a store and its objects
///
/// Its name is free at once. Deleting what is not there succeeds.
#[derive(Args)]
#[command(after_help = "Example:
  bucketlog delete events --yes")]
pub struct Delete {
    /// The store to delete
    store: String,
    /// Do not ask first. Without a terminal it never asks
    #[arg(long, short)]
    yes: bool,
}

impl Delete {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let store = self.store.parse()?;
        let existed = backend::with(settings, Access::Change, async |backend| {
            if !self.yes && io::stdin().is_terminal() && !ask(backend, &store).await? {
                return Ok(false);
            }
            Ok(terminal::with_spinner("deleting", backend.delete(&store)).await?)
        });
        if existed.await? {
            terminal::note(format_args!("deleted {store}"));
        } else {
            terminal::note(format_args!("there was no store named {store}"));
        }
        Ok(())
    }
}

/// Fails unless the user agrees. Gives `false` if there is no store to ask about.
async fn ask(backend: &dyn Backend, store: &StoreName) -> Outcome<bool> {
    let info = match backend.info(store).await {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
        info => info?,
    };
    let records = counted(info.count - info.first_offset.get(), "record");
    if terminal::confirm(format!("Delete {store} and its {records} for good?")).await? {
        Ok(true)
    } else {
        Err(Failure::Failed(format!(
            "{store} is not deleted; answer y, or give --yes"
        )))
    }
}
