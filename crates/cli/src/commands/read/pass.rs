//! The pass that writes the records. It blocks, so it has a thread of its own.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use bucketlog::{Error, ErrorKind, Offset};
use bucketlog_formats::{ExportError, Exporter, OutputFile, Plan, limits::MAX_XLSX_CELL_CHARS};
use bucketlog_server::{SecondPass, Workers};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use tokio::{runtime::Handle, sync::watch};
use tokio_util::sync::CancellationToken;

use super::cursor::Delivered;
use crate::{
    backend::{Piece, Pieces},
    failure::{Failure, Outcome},
    terminal::{self, counted},
};

pub struct Pass {
    pub pieces: Pieces,
    /// Where the output goes on.
    pub next: Offset,
    /// Is told `next` once all before it is out of this process, and for a file, under its name.
    pub delivered: Delivered,
    /// How many records a followed file has been given.
    pub written: u64,
    pub runtime: Handle,
    pub follows: bool,
}

impl Pass {
    pub fn write_to(mut self, output: Option<PathBuf>, plan: Plan) -> Outcome {
        match output {
            Some(path) if self.follows => return self.follow_into(&path, plan),
            Some(path) => self.write(OutputFile::create(path)?, plan)?.commit()?,
            None => self.write(io::stdout(), plan).map(drop)?,
        }
        self.note_delivered();
        Ok(())
    }

    fn note_delivered(&self) {
        self.delivered.send_replace(Some(self.next));
    }

    fn write<W: Write + Send>(&mut self, mut out: W, plan: Plan) -> Outcome<W> {
        if plan.passes_through() {
            // Whole lines go past the line buffer of standard output, with no copy.
            while let Some(piece) = self.next_piece()? {
                out.write_all(&piece.lines).map_err(Failure::of_output)?;
                self.next = piece.next;
                if self.follows {
                    out.flush().map_err(Failure::of_output)?;
                    self.note_delivered();
                }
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
            self.note_delivered();
            match self.next_piece()? {
                Some(piece) => {
                    exporter.write(&piece.lines)?;
                    self.next = piece.next;
                }
                None => return Ok(exporter.finish()?),
            }
        }
    }

    /// It takes pieces ahead of those that it has written, so `next` moves only at the end.
    fn write_on_all_cores<W: Write + Send>(&mut self, mut exporter: Exporter<W>) -> Outcome<W> {
        let (taken, taken_to) = watch::channel(self.next);
        let pieces = std::mem::replace(&mut self.pieces, stream::empty().boxed());
        let lines = pieces.map_ok(move |piece| {
            taken.send_replace(piece.next);
            piece.lines
        });
        let mut pass = SecondPass::new(exporter.renderer(), lines.boxed(), &Workers::default());
        while let Some(rows) = self.runtime.block_on(pass.next_rows())? {
            exporter.write_rows(rows)?;
        }
        let cells_cut = exporter.cells_cut();
        let out = exporter.finish()?;
        self.next = *taken_to.borrow();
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
                self.next
            ))),
            Err(failure) => return Err(failure.into()),
        };
        exporter.finish()?.commit()?;
        self.note_delivered();
        ended
    }

    /// Goes record by record, to know how far it came.
    fn collect(&mut self, exporter: &mut Exporter<OutputFile>) -> Result<(), ExportError> {
        loop {
            exporter.flush()?;
            let Some(piece) = self.next_piece()? else {
                return Ok(());
            };
            let offsets = (piece.runs.iter()).flat_map(|run| run.start.get()..run.end.get());
            for (record, offset) in piece
                .lines
                .split_inclusive(|byte| *byte == b'\n')
                .zip(offsets)
            {
                self.next = Offset::new(offset);
                exporter.write(record)?;
                self.written += 1;
            }
            self.next = piece.next;
        }
    }

    fn next_piece(&mut self) -> bucketlog::Result<Option<Piece>> {
        self.runtime.block_on(self.pieces.try_next())
    }
}

/// Shows the progress of `pieces`, and stops them at a signal, which only for a follower is a good end.
pub fn watched(
    pieces: Pieces,
    interrupt: CancellationToken,
    follows: bool,
    bar: ProgressBar,
) -> Pieces {
    let state = (pieces, interrupt);
    let watched = stream::try_unfold(state, move |(mut pieces, interrupt)| async move {
        let piece = match interrupt.run_until_cancelled(pieces.try_next()).await {
            Some(piece) => piece?,
            None if follows => None,
            None => {
                let message = "stopped by a signal, with the export unfinished";
                return Err(Error::new(ErrorKind::Unavailable, message));
            }
        };
        Ok(piece.map(|piece| (piece, (pieces, interrupt))))
    });
    watched
        .inspect_ok(move |piece| bar.inc(piece.lines.len() as u64))
        .boxed()
}
