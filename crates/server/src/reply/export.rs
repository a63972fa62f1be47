//! Turns records into an export, a step at a time. Each step computes and returns; none waits for
//! the client.

use std::{
    io::{self, Seek, Write},
    mem,
    sync::Arc,
};

use bucketlog::{Error, Result};
use bucketlog_formats::{ExportError, ExportOptions, Exporter, Format, Plan};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tokio_util::io::ReaderStream;

use super::{Lines, started};
use crate::app::App;

/// A step ends at the first record that brings its output to this size.
const STEP_BYTES: usize = 256 << 10;

/// A step on less input than this, such as a follower's next record, needs no other thread.
const INLINE_STEP_BYTES: usize = 2 << 10;

/// Unwinding can multiply a record, and a record's output is held whole.
const MAX_RECORD_OUTPUT: usize = 256 << 20;

/// How an export's client learns of a record that cannot be exported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// It gets every row before that record, and the reason when it asks again from there.
    Resumable,
    /// The same, but the first record is yet to be pushed, so the reply begins without it.
    Waiting,
    /// It would only start over, so a step's rows give way to the reason.
    Whole,
}

/// The bytes of an export of `records`, in the `format` of `options`. Unless it is
/// [`Delivery::Waiting`], it fails here if its first record does.
///
/// A table reads the records twice, so `again` gives the same ones. It is polled only then.
pub(crate) async fn export(
    app: &Arc<App>,
    format: Format,
    options: ExportOptions,
    delivery: Delivery,
    mut records: Lines,
    again: Lines,
) -> Result<Lines> {
    let mut plan = options.plan()?;
    if plan.passes_through() {
        return Ok(records);
    }
    if plan.needs_first_pass() {
        while let Some(lines) = records.try_next().await? {
            let survey = move || plan.survey(&lines).map(|()| plan);
            plan = app.export_workers.run(survey).await??;
        }
        records = again;
    }
    if format == Format::Xlsx {
        return workbook(app, plan, records).await;
    }
    let output = Output::default();
    let text = Text {
        inline_bytes: if plan.unwinds() { 0 } else { INLINE_STEP_BYTES },
        delivery,
        awaits_first_record: delivery != Delivery::Waiting,
        failure: None,
        exporter: Some(plan.start(output.clone())?),
        output,
        unwritten: Bytes::new(),
    };
    let steps = stream::try_unfold((Arc::clone(app), text, records), next_piece);
    match delivery {
        Delivery::Waiting => Ok(steps.boxed()),
        Delivery::Resumable | Delivery::Whole => started(steps.boxed()).await,
    }
}

/// A workbook is a ZIP file that is written all at once, so it goes through a temporary file.
async fn workbook(app: &App, plan: Plan, mut records: Lines) -> Result<Lines> {
    let no_file = |cause| Error::io("cannot use a temporary file for the workbook", &cause);
    let start = move || Ok::<_, Error>(plan.start(tempfile::tempfile().map_err(no_file)?)?);
    let mut exporter = app.export_workers.run(start).await??;
    while let Some(lines) = records.try_next().await? {
        let write = move || exporter.write(&lines).map(|()| exporter);
        exporter = app.export_workers.run(write).await??;
    }
    let finish = move || {
        let mut file = exporter.finish()?;
        file.rewind().map(|()| file).map_err(no_file)
    };
    let file = tokio::fs::File::from_std(app.export_workers.run(finish).await??);
    let pieces = ReaderStream::with_capacity(file, STEP_BYTES);
    Ok(pieces.map_err(no_file).boxed())
}

type Progress = (Arc<App>, Text, Lines);

async fn next_piece((app, mut text, mut records): Progress) -> Result<Option<(Bytes, Progress)>> {
    loop {
        if let Some(exporter) = &mut text.exporter {
            exporter.flush()?;
        }
        if !text.awaits_first_record || text.exporter.is_none() {
            let piece = mem::take(&mut *text.output.0.lock());
            if !piece.is_empty() {
                return Ok(Some((piece.into(), (app, text, records))));
            }
        }
        if let Some(failure) = text.failure {
            return Err(failure);
        }
        if text.exporter.is_none() {
            return Ok(None);
        }
        if text.unwritten.is_empty() {
            match records.try_next().await? {
                Some(lines) => text.unwritten = lines,
                None => drop(text.exporter.take().map(Exporter::finish).transpose()?),
            }
        } else if text.unwritten.len() < text.inline_bytes {
            text = text.step()?;
        } else {
            text = app.export_workers.run(move || text.step()).await??;
        }
    }
}

/// A text export that is under way.
struct Text {
    /// `None` once it has finished.
    exporter: Option<Exporter<Output>>,
    output: Output,
    unwritten: Bytes,
    /// A step on less input than this stays on the runtime's thread.
    inline_bytes: usize,
    delivery: Delivery,
    /// Holds back a header, since after it a failure could have no status.
    awaits_first_record: bool,
    /// What ends the export once the rows before it are sent.
    failure: Option<Error>,
}

impl Text {
    /// Goes record by record, since a short record of a wide table is a long row.
    fn step(mut self) -> Result<Self> {
        while let Some(exporter) = &mut self.exporter
            && !self.unwritten.is_empty()
            && (self.awaits_first_record || self.output.0.lock().len() < STEP_BYTES)
        {
            let newline = memchr::memchr(b'\n', &self.unwritten);
            let end = newline.map_or(self.unwritten.len(), |at| at + 1);
            match exporter.write(&self.unwritten.split_to(end)) {
                Ok(()) => self.awaits_first_record = false,
                Err(ExportError::Refused(failure))
                    if !self.awaits_first_record && self.delivery != Delivery::Whole =>
                {
                    self.failure = Some(failure);
                    break;
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(self)
    }
}

/// What the exporter has written, and the client has yet to be given.
#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut held = self.0.lock();
        if held.len() + bytes.len() > MAX_RECORD_OUTPUT {
            let limit = MAX_RECORD_OUTPUT >> 20;
            let message = format!("one record makes more than {limit} MiB; omit its large fields");
            return Err(io::Error::other(message));
        }
        held.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
