//! The pass that writes the records. It blocks, so it has a thread of its own.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use bucketlog::{Error, ErrorKind, Offset};
use bucketlog_formats::{ExportError, Exporter, OutputFile, Plan, limits::MAX_XLSX_CELL_CHARS};
use bucketlog_server::{SecondPass, Workers};
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use indicatif::ProgressBar;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::{
    failure::{Failure, Outcome},
    terminal::{self, counted},
};

type Chunks = BoxStream<'static, bucketlog::Result<Bytes>>;

pub struct Pass {
    pub chunks: Chunks,
    pub start: Offset,
    /// How many records a followed file has been given.
    pub written: u64,
    pub runtime: Handle,
    pub follows: bool,
}

impl Pass {
    pub fn write_to(self, output: Option<PathBuf>, plan: Plan) -> Outcome {
        match output.filter(|path| path != "-") {
            Some(path) if self.follows => self.follow_into(&path, plan),
            Some(path) => Ok(self.write(OutputFile::create(path)?, plan)?.commit()?),
            None => self.write(io::stdout(), plan).map(drop),
        }
    }

    fn write<W: Write + Send>(mut self, mut out: W, plan: Plan) -> Outcome<W> {
        if plan.passes_through() {
            // Whole lines go past the line buffer of standard output, with no copy.
            while let Some(chunk) = self.next_chunk()? {
                out.write_all(&chunk).map_err(Failure::of_output)?;
            }
            out.flush().map_err(Failure::of_output)?;
            return Ok(out);
        }
        let mut exporter = plan.start(out)?;
        if !self.follows {
            return self.write_on_all_cores(exporter);
        }
        loop {
            exporter.flush()?;
            match self.next_chunk()? {
                Some(chunk) => exporter.write(&chunk)?,
                None => return Ok(exporter.finish()?),
            }
        }
    }

    /// It takes chunks ahead of those that it has written.
    fn write_on_all_cores<W: Write + Send>(self, mut exporter: Exporter<W>) -> Outcome<W> {
        let mut pass = SecondPass::new(exporter.renderer(), self.chunks, &Workers::default());
        while let Some(rows) = self.runtime.block_on(pass.next_rows())? {
            exporter.write_rows(rows)?;
        }
        let cells_cut = exporter.cells_cut();
        let out = exporter.finish()?;
        if cells_cut > 0 {
            let cells = counted(cells_cut, "cell");
            terminal::note(format_args!(
                "cut {cells} to {MAX_XLSX_CELL_CHARS} characters"
            ));
        }
        Ok(out)
    }

    /// What was collected may be in no store any more, so a failure keeps it.
    fn follow_into(mut self, path: &Path, plan: Plan) -> Outcome {
        let mut exporter = plan.start(OutputFile::create(path)?)?;
        let ended = match self.collect(&mut exporter) {
            Ok(()) => Ok(()),
            Err(ExportError::Refused(cause)) if self.written > 0 => Err(Failure::Failed(format!(
                "{cause}; {} holds {}, and the next offset is {}",
                path.display(),
                counted(self.written, "record"),
                self.start + self.written
            ))),
            Err(failure) => return Err(failure.into()),
        };
        exporter.finish()?.commit()?;
        ended
    }

    /// Goes record by record, to know how far it came.
    fn collect(&mut self, exporter: &mut Exporter<OutputFile>) -> Result<(), ExportError> {
        loop {
            exporter.flush()?;
            let Some(chunk) = self.next_chunk()? else {
                return Ok(());
            };
            for record in chunk.split_inclusive(|byte| *byte == b'\n') {
                exporter.write(record)?;
                self.written += 1;
            }
        }
    }

    fn next_chunk(&mut self) -> bucketlog::Result<Option<Bytes>> {
        self.runtime.block_on(self.chunks.try_next())
    }
}

/// Shows the progress of `chunks`, and stops them at a signal, which only for a follower is a good end.
pub fn watched(
    chunks: Chunks,
    interrupt: CancellationToken,
    follows: bool,
    bar: ProgressBar,
) -> Chunks {
    let state = (chunks, interrupt);
    let watched = stream::try_unfold(state, move |(mut chunks, interrupt)| async move {
        let chunk = match interrupt.run_until_cancelled(chunks.try_next()).await {
            Some(chunk) => chunk?,
            None if follows => None,
            None => {
                let message = "stopped by a signal, with the export unfinished";
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        };
        Ok(chunk.map(|chunk| (chunk, (chunks, interrupt))))
    });
    watched
        .inspect_ok(move |chunk| bar.inc(chunk.len() as u64))
        .boxed()
}
