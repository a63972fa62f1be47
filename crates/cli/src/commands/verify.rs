use clap::Args;

use crate::{
    backend::{self, Access},
    failure::{Failure, Outcome},
    settings::Settings,
    terminal::{self, counted, printable},
};

/// Read every object, and name each that is damaged, missing or no part of a store
///
/// The exit status is 1 if there is any.
#[derive(Args)]
#[command(after_help = "Example:
  bucketlog verify --bucket-only --bucket s3://my-bucket/prod")]
pub struct Verify {
    /// The store to verify [default: every store]
    store: Option<String>,
    /// Print the counts and the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let store: Option<bucketlog::StoreName> =
            self.store.as_deref().map(str::parse).transpose()?;
        let report = backend::with(settings, Access::Read, async |backend| {
            Ok(
                terminal::with_spinner("verifying", backend.reader().verify(store.as_deref()))
                    .await?,
            )
        })
        .await?;
        let printed = if self.json {
            terminal::print_json(&report)
        } else {
            terminal::print(report.findings.iter().map(printable))
        };
        let extent = format!(
            "{} with {} and {}",
            counted(report.stores, "store"),
            counted(report.objects, "object"),
            counted(report.records, "record")
        );
        if report.covered > 0 {
            let objects = counted(report.covered, "object");
            terminal::note(format_args!(
                "an unfinished merge has left {objects} whose records are also in a larger one; `bucketlog merge` removes such copies"
            ));
        }
        // A closed pipe must not turn damage into success.
        if !report.findings.is_empty() {
            let faults = counted(report.findings.len() as u64, "fault");
            return Err(Failure::Failed(format!("found {faults} in {extent}")));
        }
        match report.stores {
            0 => terminal::note("no stores to verify"),
            _ => terminal::note(format_args!("verified {extent}: nothing is wrong")),
        }
        printed
    }
}
