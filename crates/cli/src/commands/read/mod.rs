//! `read`: `ending` chooses a file's format, and `pass` writes the records.

mod ending;
mod pass;

use std::{io, path::PathBuf, time::Duration};

use bucketlog::StoreName;
use bucketlog_formats::{ExportOptions, Flatten, Format, Plan};
use bucketlog_server::{Workers, first_pass, wire::ReadRequest};
use bucketlog_types::blocking;
use clap::Args;
use indicatif::ProgressBar;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use self::pass::{Pass, watched};
use crate::{
    backend::{self, Access, Backend},
    failure::{Failure, Outcome},
    interrupt,
    settings::{Settings, set},
    terminal,
};

/// Print a range of a store's records, or export it to a file
#[derive(Args)]
#[command(after_help = "Examples:
  bucketlog read events --offset 100 --limit 10
  bucketlog read events --flatten --omit geometry -o events.xlsx")]
pub struct Read {
    /// The store to read
    store: String,
    /// Skip this many records [default: the store's first offset]
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    /// Start this many records before the end
    #[arg(long, value_name = "N", conflicts_with = "offset")]
    last: Option<u64>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Go on with each record as it is pushed
    #[arg(long, short)]
    follow: bool,
    /// Fail unless the store is in this generation, so that a saved offset means what it did
    #[arg(long, value_name = "G")]
    generation: Option<u64>,
    /// Write to this file, which appears only when it is complete
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// jsonl, json, csv or xlsx [default: by the ending of FILE, or else jsonl]
    #[arg(long)]
    format: Option<Format>,
    /// Keep only these fields, in this order
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    fields: Vec<String>,
    /// Drop these fields
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    omit: Vec<String>,
    /// Give nested values names such as a.b.0: in all fields, or in these
    #[arg(long, value_name = "A,B", value_delimiter = ',', num_args = 0..=1, require_equals = true)]
    flatten: Option<Vec<String>>,
    /// Separate CSV cells with this character, or with `tab`
    #[arg(long, value_name = "CHAR")]
    delimiter: Option<String>,
    /// Begin with a byte order mark, which Excel needs to read CSV as UTF-8
    #[arg(long)]
    bom: bool,
    /// Leave out a table's row of names
    #[arg(long)]
    no_header: bool,
    /// Put no ' before CSV text that a spreadsheet would run as a formula
    #[arg(long)]
    allow_formulas: bool,
    /// Cut a text that is too long for an XLSX cell, and say how many were cut
    #[arg(long)]
    cut_cells: bool,
}

impl Read {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let store = self.store.parse()?;
        let plan = self.plan()?;
        let access = if self.follow {
            Access::Follow
        } else {
            Access::Read
        };
        backend::with(settings, access, async |backend| {
            self.export(backend, &store, plan, settings.retry_for).await
        })
        .await
    }

    fn plan(&self) -> Outcome<Plan> {
        let format = match &self.output {
            Some(path) => ending::format_for(path, self.format)?,
            None => self.format.unwrap_or_default(),
        };
        if format == Format::Xlsx
            && self.output.is_none()
            && io::IsTerminal::is_terminal(&io::stdout())
        {
            return Err(Failure::Usage(
                "XLSX is not text; name a file for it with -o".into(),
            ));
        }
        let flatten = match &self.flatten {
            None => Flatten::Nothing,
            Some(fields) if fields.is_empty() => Flatten::All,
            Some(fields) => Flatten::Fields(fields.clone()),
        };
        let options = ExportOptions::new(format)
            .fields(&self.fields)
            .omit(&self.omit)
            .flatten(flatten)
            .bom(self.bom)
            .skip_header(self.no_header)
            .allow_formulas(self.allow_formulas)
            .cut_cells(self.cut_cells)
            .follow(self.follow);
        set(options, self.delimiter.as_ref(), ExportOptions::delimiter)
            .plan()
            .map_err(|refusal| Failure::Usage(refusal.to_string()))
    }

    async fn export(
        &self,
        backend: &dyn Backend,
        store: &StoreName,
        plan: Plan,
        retry_for: Duration,
    ) -> Outcome {
        let request = ReadRequest {
            offset: self.offset,
            last: self.last,
            limit: self.limit,
            follow: self.follow.then_some(true),
            generation: self.generation,
            ..ReadRequest::default()
        };
        let opened = if self.follow {
            backend.follow(store, request.clone(), retry_for).await?
        } else {
            backend.read(store, request.clone()).await?
        };
        // A file's draft must be removed, and a followed export ended. Otherwise a signal may just kill.
        let interrupt = if self.follow || self.output.is_some() {
            interrupt::catch()?
        } else {
            CancellationToken::new()
        };
        let watch = |chunks, doing| {
            // Standard output, or the program that it feeds, may be drawing on the same terminal.
            let bar = match self.output {
                Some(_) => terminal::progress_bar(doing, None),
                None => ProgressBar::hidden(),
            };
            watched(chunks, interrupt.clone(), self.follow, bar)
        };
        let doing = if plan.needs_first_pass() {
            "finding columns"
        } else {
            "exporting"
        };
        let same_records = request.narrowed_to(opened.generation, opened.range);
        let again = async {
            Ok(watch(
                backend.read(store, same_records).await?.chunks,
                "exporting",
            ))
        };
        let chunks = watch(opened.chunks, doing);
        let (plan, chunks) = first_pass(plan, chunks, again, &Workers::default()).await?;

        let pass = Pass {
            chunks,
            start: opened.range.start,
            written: 0,
            runtime: Handle::current(),
            follows: self.follow,
        };
        let output = self.output.clone();
        blocking::run(move || Ok(pass.write_to(output, plan))).await?
    }
}
