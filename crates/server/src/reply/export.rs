//! Turns records into an export, a step at a time. Each step computes and returns; none waits for
//! the client.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
    mem,
    sync::Arc,
};

use bucketlog::{Error, MemoryAccount, Reservation, Result};
use bucketlog_formats::{ExportError, ExportOptions, Exporter, Format, Plan};
use bucketlog_types::blocking;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::{Lines, Source, first_pass, started};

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
    source: &Source,
    format: Format,
    options: ExportOptions,
    delivery: Delivery,
    records: Lines,
    again: Lines,
) -> Result<Lines> {
    let (again, workers) = (async { Ok(again) }, &source.app.export_workers);
    let (plan, records) = first_pass(options.plan()?, records, again, workers).await?;
    if plan.passes_through() {
        return Ok(records);
    }
    // A table holds its column names, and as much again in its header.
    let columns = source.memory.reserve(2 * plan.column_bytes()).await?;
    if format == Format::Xlsx {
        return workbook(source, plan, records).await;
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
        _columns: columns,
    };
    let steps = stream::try_unfold((source.clone(), text, records), next_piece);
    match delivery {
        Delivery::Waiting => Ok(steps.boxed()),
        Delivery::Resumable | Delivery::Whole => started(steps.boxed()).await,
    }
}

/// A workbook is a ZIP file that is written all at once, so it goes through a temporary file.
async fn workbook(source: &Source, plan: Plan, mut records: Lines) -> Result<Lines> {
    let workers = &source.app.export_workers;
    let start = move || Ok::<_, Error>(plan.start(tempfile::tempfile().map_err(no_file)?)?);
    let mut exporter = workers.run(start).await??;
    // The workbook keeps its last row in memory.
    let mut _last_row = None;
    while let Some(lines) = records.try_next().await? {
        _last_row = Some(source.memory.reserve(lines.len() as u64).await?);
        let write = move || exporter.write(&lines).map(|()| exporter);
        exporter = workers.run(write).await??;
    }
    let finish = move || {
        let mut file = exporter.finish()?;
        file.rewind().map(|()| file).map_err(no_file)
    };
    let unsent = (workers.run(finish).await??, source.memory.clone());
    Ok(stream::try_unfold(unsent, next_of_file).boxed())
}

type Unsent = (File, MemoryAccount);

async fn next_of_file((file, memory): Unsent) -> Result<Option<(Bytes, Unsent)>> {
    let reservation = memory.reserve(STEP_BYTES as u64).await?;
    blocking::run(move || {
        let mut piece = Vec::with_capacity(STEP_BYTES);
        let read = (&file).take(STEP_BYTES as u64).read_to_end(&mut piece);
        Ok(
            (read.map_err(no_file)? > 0)
                .then(|| (reservation.attach(piece.into()), (file, memory))),
        )
    })
    .await
}

fn no_file(cause: io::Error) -> Error {
    Error::io("cannot use a temporary file for the workbook", &cause)
}

type Progress = (Source, Text, Lines);

async fn next_piece(
    (source, mut text, mut records): Progress,
) -> Result<Option<(Bytes, Progress)>> {
    loop {
        if let Some(exporter) = &mut text.exporter {
            exporter.flush()?;
        }
        if !text.awaits_first_record || text.exporter.is_none() {
            let piece = text.output.take();
            if !piece.is_empty() {
                return Ok(Some((piece, (source, text, records))));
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
            continue;
        }
        // Quoting can double a record. Only flattening and unwinding need more.
        let likely_bytes = 2 * (text.unwritten.len() + STEP_BYTES);
        let reservation = source.memory.reserve(likely_bytes as u64).await?;
        text.output.0.lock().reservation = Some(reservation);
        text = if text.unwritten.len() < text.inline_bytes {
            text.step()?
        } else {
            source.app.export_workers.run(move || text.step()).await??
        };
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
    _columns: Reservation,
}

impl Text {
    /// Goes record by record, since a short record of a wide table is a long row.
    fn step(mut self) -> Result<Self> {
        while let Some(exporter) = &mut self.exporter
            && !self.unwritten.is_empty()
            && (self.awaits_first_record || self.output.0.lock().bytes.len() < STEP_BYTES)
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
struct Output(Arc<Mutex<Written>>);

#[derive(Default)]
struct Written {
    bytes: Vec<u8>,
    /// `None` between steps, where only the export's beginning and end are written.
    reservation: Option<Reservation>,
}

impl Output {
    fn take(&self) -> Bytes {
        let Written { bytes, reservation } = mem::take(&mut *self.0.lock());
        match reservation {
            Some(reservation) => reservation.attach(bytes.into()),
            None => bytes.into(),
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut held = self.0.lock();
        let total = held.bytes.len() + bytes.len();
        if total > MAX_RECORD_OUTPUT {
            let limit = MAX_RECORD_OUTPUT >> 20;
            let message = format!("one record makes more than {limit} MiB; omit its large fields");
            return Err(io::Error::other(message));
        }
        if let Some(reservation) = &mut held.reservation {
            (reservation.grow_to(total as u64)).map_err(io::Error::other)?;
        }
        held.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
