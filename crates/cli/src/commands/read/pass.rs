//! One pass over the records. It blocks, so it has a thread of its own.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use bucketlog::{Error, ErrorKind, Offset};
use bucketlog_formats::{ExportError, Exporter, OutputFile, Plan};
use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use indicatif::ProgressBar;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::{
    failure::{Failure, Outcome},
    terminal::counted,
};

pub struct Pass {
    pub chunks: BoxStream<'static, bucketlog::Result<Bytes>>,
    pub start: Offset,
    /// How many records a followed file has been given.
    pub written: u64,
    pub runtime: Handle,
    pub interrupt: CancellationToken,
    pub follows: bool,
    pub bar: ProgressBar,
}

impl Pass {
    pub fn survey(mut self, mut plan: Plan) -> Outcome<Plan> {
        while let Some(chunk) = self.next_chunk()? {
            plan.survey(&chunk)?;
        }
        Ok(plan)
    }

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
        loop {
            if self.follows {
                exporter.flush()?;
            }
            match self.next_chunk()? {
                Some(chunk) => exporter.write(&chunk)?,
                None => return Ok(exporter.finish()?),
            }
        }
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
        let next = self.interrupt.run_until_cancelled(self.chunks.next());
        let chunk = match self.runtime.block_on(next) {
            Some(chunk) => chunk.transpose()?,
            None if self.follows => None,
            None => {
                let message = "stopped by a signal, with the export unfinished";
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        };
        self.bar.inc(chunk.as_ref().map_or(0, Bytes::len) as u64);
        Ok(chunk)
    }
}
