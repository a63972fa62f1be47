//! The files of a push: all checked first, and then read in pieces on a thread.

use std::{
    fs::{self, File},
    io::{self, IsTerminal},
    mem,
    os::fd::AsFd,
    path::PathBuf,
    sync::mpsc::RecvTimeoutError,
    thread,
};

use bucketlog::{Error, ErrorKind, Records, Result};
use bucketlog_formats::{Compression, InputFile, Progress, ReadOptions};
use bucketlog_types::RecordsBuilder;
use indicatif::ProgressBar;
use tokio::sync::mpsc;

use crate::{
    backend::{PieceMaker, PushPiece},
    settings::set,
    terminal::{self, REDRAW},
};

/// This many files stay open from their check on, so that rotating a log meanwhile does no harm.
const KEPT_OPEN: usize = 64;

/// So many pieces of files wait for their push, and are compressed side by side meanwhile.
const PIECES_AHEAD: usize = 2;

/// What the reading thread sends. `End` or an error is the last.
pub enum Item {
    PushPiece(PushPiece),
    End(LeftOut),
}

/// What the flags left out of all the inputs.
#[derive(Default)]
pub struct LeftOut {
    pub skipped_records: u64,
    pub invalid_lines: u64,
    pub first_invalid: Option<Error>,
}

pub struct Feed {
    pub items: mpsc::Receiver<Result<Item>>,
    /// Whether all of it can be read again, as regular files can.
    pub repeatable: bool,
    pub bar: ProgressBar,
}

pub struct Inputs {
    inputs: Vec<Input>,
    options: ReadOptions,
}

enum Input {
    Open(InputFile),
    /// Opening a named pipe waits for its writer, which may wait for the pipe before it to be read.
    Later(PathBuf, Option<Compression>),
}

impl Inputs {
    /// Opens the files, and fails if a regular one has a bad record. No paths means standard input.
    pub fn check(
        mut paths: Vec<PathBuf>,
        compression: Option<Compression>,
        options: ReadOptions,
    ) -> Result<Self> {
        if paths.is_empty() {
            paths.push("-".into());
        }
        let inputs = (paths.into_iter().enumerate())
            .map(|(index, path)| Input::open(path, compression, index < KEPT_OPEN))
            .collect::<Result<_>>()?;
        let mut all = Self { inputs, options };
        let bar = terminal::progress_bar("checking", Some(all.sizes().flatten().sum()));
        for input in &mut all.inputs {
            if let Input::Open(file) = input {
                check_in_view(file, &all.options, &bar)?;
            }
        }
        Ok(all)
    }

    /// Starts reading, ahead of the receiver.
    pub fn start(self, piece_bytes: usize, skip: u64, make_piece: PieceMaker) -> Result<Feed> {
        let total: Option<u64> = self.sizes().sum();
        let bar = if total.is_none() && io::stdin().is_terminal() {
            ProgressBar::hidden()
        } else {
            terminal::progress_bar("pushing", total)
        };
        // A pipe's records do better to gather into one piece than to wait in several.
        let (sender, items) = mpsc::channel(total.map_or(1, |_| PIECES_AHEAD));
        let reader = Feeder {
            sender,
            make_piece,
            bar: bar.clone(),
            piece_bytes,
            skip,
            left_out: LeftOut::default(),
            joined: RecordsBuilder::new(),
        };
        thread::Builder::new()
            .name("input".into())
            .spawn(move || reader.run(self))
            .map_err(|cause| Error::io("cannot start a thread to read the input", &cause))?;
        Ok(Feed {
            items,
            repeatable: total.is_some(),
            bar,
        })
    }

    fn sizes(&self) -> impl Iterator<Item = Option<u64>> {
        self.inputs.iter().map(|input| match input {
            Input::Open(file) => file.size(),
            Input::Later(..) => None,
        })
    }
}

impl Input {
    fn open(path: PathBuf, compression: Option<Compression>, keep_open: bool) -> Result<Self> {
        let file = if path.as_os_str() == "-" {
            if io::stdin().is_terminal() {
                terminal::note("reading records from the terminal; end them with Ctrl-D");
            }
            let file = standard_input()
                .map_err(|cause| Error::io("cannot read standard input", &cause))?;
            InputFile::from_file(file, "standard input")?
        } else if fs::metadata(&path).is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Ok(Self::Later(path, compression));
        } else {
            let mut file = InputFile::open(path)?;
            if !keep_open {
                file.release();
            }
            file
        };
        Ok(Self::Open(set(file, compression, InputFile::compression)))
    }
}

/// As a file, so that a redirected regular file is checked first like a named one.
fn standard_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

struct Feeder {
    sender: mpsc::Sender<Result<Item>>,
    make_piece: PieceMaker,
    bar: ProgressBar,
    piece_bytes: usize,
    skip: u64,
    left_out: LeftOut,
    /// Records of regular files that wait for more, so that small files share a push.
    joined: RecordsBuilder,
}

impl Feeder {
    fn run(mut self, Inputs { inputs, options }: Inputs) {
        let outcome = inputs
            .into_iter()
            .try_for_each(|input| self.feed(input, &options));
        let outcome = self.send_joined().and(outcome);
        self.sender
            .blocking_send(outcome.map(|()| Item::End(self.left_out)))
            .ok();
    }

    fn feed(&mut self, input: Input, options: &ReadOptions) -> Result<()> {
        let file = match input {
            Input::Open(file) if file.size().is_some() => file,
            // A pipe may keep the records before it waiting for any time.
            Input::Open(pipe) => self.send_joined().map(|()| pipe)?,
            Input::Later(path, compression) => {
                self.send_joined()?;
                set(InputFile::open(path)?, compression, InputFile::compression)
            }
        };
        let options = options
            .clone()
            .skip_records(self.skip - self.left_out.skipped_records);
        let progress = file.progress();
        let tally = if file.size().is_some() {
            let mut reader = file.read(&options.piece_bytes(self.piece_bytes))?;
            self.send(&mut reader, &progress, self.piece_bytes)?;
            reader.tally().clone()
        } else {
            // Reading ahead joins up to two pieces.
            let mut reader = file
                .read(&options.piece_bytes(self.piece_bytes / 2))?
                .read_ahead()?;
            self.send(&mut reader, &progress, 0)?;
            reader.tally()
        };
        self.left_out.skipped_records += tally.skipped_records;
        self.left_out.invalid_lines += tally.invalid_lines;
        self.left_out.first_invalid = self.left_out.first_invalid.take().or(tally.first_invalid);
        Ok(())
    }

    /// Joins pieces up to `join_bytes`.
    fn send(
        &mut self,
        pieces: impl Iterator<Item = Result<Records>>,
        progress: &Progress,
        join_bytes: usize,
    ) -> Result<()> {
        let before = self.bar.position();
        for piece in pieces {
            let piece = piece?;
            if self.joined.size() + piece.lines().len() > join_bytes {
                self.send_joined()?;
            }
            if piece.lines().len() >= join_bytes && self.joined.count() == 0 {
                self.send_piece(piece)?;
            } else {
                self.joined.append(piece);
            }
            if self.joined.size() >= join_bytes {
                self.send_joined()?;
            }
            self.bar.set_position(before + progress.bytes());
        }
        Ok(())
    }

    fn send_joined(&mut self) -> Result<()> {
        let records = mem::take(&mut self.joined).finish();
        if records.is_empty() {
            return Ok(());
        }
        self.send_piece(records)
    }

    fn send_piece(&self, records: Records) -> Result<()> {
        self.sender
            .blocking_send(Ok(Item::PushPiece((self.make_piece)(records))))
            .map_err(|_| Error::new(ErrorKind::Unavailable, "the push has ended"))
    }
}

/// Checks `file`, while a thread moves the bar along.
fn check_in_view(file: &mut InputFile, options: &ReadOptions, bar: &ProgressBar) -> Result<()> {
    let (before, progress) = (bar.position(), file.progress());
    let (running, ended) = std::sync::mpsc::channel::<()>();
    thread::scope(|scope| {
        if !bar.is_hidden() {
            scope.spawn(move || {
                while ended.recv_timeout(REDRAW) == Err(RecvTimeoutError::Timeout) {
                    bar.set_position(before + progress.bytes());
                }
            });
        }
        let _running = running;
        file.check(options)
    })?;
    bar.set_position(before + file.size().unwrap_or(0));
    Ok(())
}
