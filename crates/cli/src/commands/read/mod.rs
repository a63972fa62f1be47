//! `read`: `ending` chooses a file's format, `envelopes` fits envelopes to it, `pass` writes the
//! records, `cursor` moves a cursor behind them, and `wait` waits for their store.

mod cursor;
mod ending;
mod envelopes;
mod pass;
mod wait;

use std::{io, path::PathBuf};

use bucketlog::StoreName;
use bucketlog_formats::{ExportOptions, Flatten, Format, Plan};
use bucketlog_server::{
    Workers, first_pass,
    wire::{ReadRequest, ToReadOptions, absolute_time},
};
use bucketlog_types::blocking;
use clap::Args;
use futures_util::{StreamExt, TryStreamExt, future::join, stream};
use indicatif::ProgressBar;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use self::{
    cursor::{Delivered, HeldCursor},
    pass::{Pass, watched},
};
use super::period::PeriodFlags;
use crate::{
    backend::{self, Access, Backend, OpenedRead},
    failure::{Failure, Outcome},
    interrupt,
    settings::{Settings, set},
    terminal,
};

/// Print a range of a store's records, or export it to a file
#[derive(Args)]
#[command(after_help = "Examples:
  bucketlog read events --offset 100 --limit 10
  bucketlog read events --since 1h --where level=error --where 'status>=500' --envelope
  bucketlog read events --cursor billing --follow
  bucketlog read events --flatten --omit geometry -o events.xlsx
  bucketlog read events --since 7d --envelope -o events.parquet")]
pub struct Read {
    /// The store to read
    store: String,
    /// Skip this many records [default: the store's first offset]
    #[arg(long, value_name = "N")]
    offset: Option<u64>,
    /// Start this many records, or matches, before the end
    #[arg(long, value_name = "N", conflicts_with = "offset")]
    last: Option<u64>,
    /// Start at this cursor, and move it once the output is written. A new one starts at the
    /// store's first offset
    // With `--until` it would pass over the records that are too new, and never give them.
    #[arg(long, value_name = "NAME", conflicts_with_all = ["offset", "last", "desc", "until"])]
    cursor: Option<String>,
    /// Stop after this many records
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Only records below this offset
    #[arg(long, value_name = "OFFSET")]
    before: Option<u64>,
    #[command(flatten)]
    period: PeriodFlags,
    /// Only records for which this holds, such as user.id=42. OP is one of = != < <= > >= and ~
    /// for "contains". May be repeated
    #[arg(long = "where", value_name = "PATH OP VALUE")]
    conditions: Vec<String>,
    /// Only records in which some string value, at any depth, contains this
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    grep: Option<String>,
    /// Have --grep ignore case
    #[arg(long, short, requires = "grep")]
    ignore_case: bool,
    /// Give the newest record first
    #[arg(long, conflicts_with = "follow")]
    desc: bool,
    /// Give each record with its offset and push time: in an envelope, or in a table as the
    /// columns _offset and _time
    #[arg(long)]
    envelope: bool,
    /// Go on with each record as it is pushed, until the store is closed
    #[arg(long, short)]
    follow: bool,
    /// Have --follow wait for a store that does not exist yet
    #[arg(long, requires = "follow", conflicts_with = "generation")]
    wait: bool,
    /// Fail unless the store is in this generation, so that a saved offset means what it did
    #[arg(long, value_name = "G")]
    generation: Option<u64>,
    /// Write to this file, which appears only when it is complete
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// jsonl, json, csv, xlsx or parquet [default: by the ending of FILE, or else jsonl]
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
        let (mut request, options) = (self.request()?, self.export_options()?);
        let cursor = self.cursor.as_deref().map(str::parse).transpose()?;
        if self.wait && wait::for_store(settings, &store).await? {
            // All its records are new to this reader.
            request.last = None;
        }
        let access = if self.follow {
            Access::Follow
        } else {
            Access::Read
        };
        backend::with(settings, access, async |backend| {
            let mut held = None;
            if let Some(name) = cursor {
                let start =
                    HeldCursor::start(backend, &store, name, &mut request, settings.retry_for);
                held = Some(start.await?);
            }
            let opened = if self.follow {
                backend
                    .follow(&store, request.clone(), settings.retry_for)
                    .await
            } else {
                backend.read(&store, request.clone()).await
            };
            let opened = opened.map_err(|refusal| match &held {
                Some(held) => held.explain(refusal),
                None => refusal,
            })?;
            if held.take_if(|_| settings.bucket_only).is_some() {
                terminal::warn("--bucket-only changes nothing, so the cursor stays where it is");
            }
            self.export(backend, &store, request, options, opened, held)
                .await
        })
        .await
    }

    fn request(&self) -> Outcome<ReadRequest> {
        let period = self.period.period()?;
        let request = ReadRequest {
            offset: self.offset,
            last: self.last,
            before: self.before,
            limit: self.limit,
            since: period.since.map(absolute_time),
            until: period.until.map(absolute_time),
            conditions: self.conditions.clone(),
            grep: self.grep.clone(),
            ignore_case: self.ignore_case.then_some(true),
            desc: self.desc.then_some(true),
            envelope: self.envelope.then_some(true),
            follow: self.follow.then_some(true),
            generation: self.generation,
            ..ReadRequest::default()
        };
        (request.read_options()).map_err(|refusal| Failure::Usage(refusal.to_string()))?;
        Ok(request)
    }

    fn export_options(&self) -> Outcome<ExportOptions> {
        let format = match &self.output {
            Some(path) => ending::format_for(path, self.format)?,
            None => self.format.unwrap_or_default(),
        };
        if !format.is_text() && self.output.is_none() && io::IsTerminal::is_terminal(&io::stdout())
        {
            return Err(Failure::Usage(format!(
                "{} is not text; name a file for it with -o",
                format.name().to_uppercase()
            )));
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
        let options = set(options, self.delimiter.as_ref(), ExportOptions::delimiter);
        (self.plan(&options)).map_err(|refusal| Failure::Usage(refusal.to_string()))?;
        Ok(options)
    }

    fn plan(&self, options: &ExportOptions) -> bucketlog::Result<Plan> {
        if self.envelope {
            options.clone().for_envelopes().plan()
        } else {
            options.clone().plan()
        }
    }

    async fn export(
        &self,
        backend: &dyn Backend,
        store: &StoreName,
        request: ReadRequest,
        options: ExportOptions,
        opened: OpenedRead,
        cursor: Option<HeldCursor<'_>>,
    ) -> Outcome {
        // A file's draft must be removed, and a followed export ended. Otherwise a signal may just kill.
        let interrupt = if self.follow || self.output.is_some() {
            interrupt::catch()?.child_token()
        } else {
            CancellationToken::new()
        };
        let watch = |mut pieces, doing| {
            if self.envelope {
                pieces = envelopes::rewritten(pieces, &options)?;
            }
            // Standard output, or the program that it feeds, may be drawing on the same terminal.
            let bar = match self.output {
                Some(_) => terminal::progress_bar(doing, None),
                None => ProgressBar::hidden(),
            };
            Ok::<_, bucketlog::Error>(watched(pieces, interrupt.clone(), self.follow, bar))
        };
        let (mut plan, mut pieces) = (self.plan(&options)?, opened.pieces);
        if plan.needs_first_pass() {
            let lines = watch(pieces, "finding columns")?.map_ok(|piece| piece.lines);
            // The second pass needs more than lines, so it is opened here.
            let nothing = async { Ok(stream::empty().boxed()) };
            (plan, _) = first_pass(plan, lines.boxed(), nothing, &Workers::default()).await?;
            let same_records = request.narrowed_to(opened.generation, opened.range);
            pieces = backend.read(store, same_records).await?.pieces;
        }

        let delivered = Delivered::default();
        let written = delivered.subscribe();
        let pass = Pass {
            pieces: watch(pieces, "exporting")?,
            next: opened.range.start,
            delivered,
            written: 0,
            runtime: Handle::current(),
            follows: self.follow,
        };
        let output = self.output.clone().filter(|path| path != "-");
        let file = output.clone();
        let writing = blocking::run(move || Ok(pass.write_to(file, plan)));
        let Some(cursor) = cursor else {
            return writing.await?;
        };
        // A follower must not go on with a cursor that no longer moves.
        let trailing =
            async { (cursor.trail(written, output).await).inspect_err(|_| interrupt.cancel()) };
        let (wrote, trailed) = join(writing, trailing).await;
        wrote?.and(trailed.map_err(Failure::from))
    }
}
