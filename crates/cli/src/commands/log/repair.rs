use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use bucketlog_seglog::{Inspection, Options, SegmentedLog};
use clap::Args;
use tokio::task::block_in_place;

use super::entries;
use crate::{
    failure::{Failure, Outcome},
    terminal::{self, counted, printable},
};

/// Read all of a log, and name each damaged place and what repair would give up
///
/// It changes nothing. The exit status is 1 if there is damage.
#[derive(Args)]
#[command(after_help = "Example:
  bucketlog log verify bucketlog-data/buffer")]
pub struct Verify {
    /// The log's directory
    logdir: PathBuf,
}

impl Verify {
    pub fn run(self) -> Outcome {
        let found = inspect(&self.logdir)?;
        if found.damage.is_empty() {
            return Ok(());
        }
        Err(Failure::Failed(format!(
            "found {} and {} intact; restore a copy, or run `bucketlog log repair`",
            counted(found.damage.len() as u64, "damaged place"),
            entries(found.entries)
        )))
    }
}

/// Make a damaged log sound again, by giving up the batches that the damage touches
///
/// It first says what it would give up, and keeps a copy of each file that it replaces. Where a put
/// or a delete is given up, its key goes back to what it was before.
#[derive(Args)]
#[command(after_help = "Example:
  bucketlog log repair my-log --dry-run")]
pub struct Repair {
    /// The log's directory
    logdir: PathBuf,
    /// Only say what would be given up
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first. Without a terminal it never asks
    #[arg(long, short)]
    yes: bool,
}

impl Repair {
    pub async fn run(self) -> Outcome {
        let found = block_in_place(|| inspect(&self.logdir))?;
        if found.damage.is_empty() || self.dry_run {
            return Ok(());
        }
        if !self.yes && io::stdin().is_terminal() && !terminal::confirm("Repair the log?").await? {
            let message = "the log is not repaired; answer y, or give --yes";
            return Err(Failure::Failed(message.into()));
        }
        let repaired = block_in_place(|| SegmentedLog::repair(&self.logdir, Options::default()))?;
        for copy in &repaired.kept_aside {
            terminal::note(format_args!(
                "the damaged bytes are kept in {}",
                copy.display()
            ));
        }
        terminal::note(format_args!(
            "repaired the log, which has {}",
            entries(repaired.entries)
        ));
        Ok(())
    }
}

/// Verifies the log, and says what that found.
fn inspect(dir: &Path) -> Outcome<Inspection> {
    let found = SegmentedLog::verify(dir, Options::default())?;
    if let Some(torn) = &found.torn_tail {
        terminal::warn(format_args!("{torn}; the next writer sets it aside"));
    }
    if found.damage.is_empty() {
        terminal::note(format_args!(
            "verified {}: nothing is damaged",
            entries(found.entries)
        ));
    }
    match terminal::print(found.damage.iter().map(printable)) {
        // A closed pipe must not turn damage into success.
        Ok(()) | Err(Failure::ClosedPipe) => Ok(found),
        Err(failure) => Err(failure),
    }
}
