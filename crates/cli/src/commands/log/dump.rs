use std::{
    io::{self, BufWriter, Write},
    ops::ControlFlow,
    path::PathBuf,
};

use bucketlog_seglog::{Options, Seq, TransactionLog};
use clap::Args;

use super::{line::Line, open};
use crate::failure::{Failure, Outcome};

/// Print a log's entries, one JSON object a line
///
/// A key or value that is not UTF-8 is printed as key_base64 or value_base64.
#[derive(Args)]
#[command(after_help = "Example:
  bucketlog log dump my-log --from 100 --to 199")]
pub struct Dump {
    /// The log's directory
    logdir: PathBuf,
    /// The lowest sequence number to print
    #[arg(long, value_name = "SEQ")]
    from: Option<u64>,
    /// The highest sequence number to print
    #[arg(long, value_name = "SEQ")]
    to: Option<u64>,
}

impl Dump {
    pub fn run(self) -> Outcome {
        let log = open(&self.logdir, Options::default().read_only(true))?;
        let range = self.from.map_or(Seq::FIRST, Seq::new)..=self.to.map_or(Seq::MAX, Seq::new);
        let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
        log.try_fold_left_range(range, (), |(), entry| {
            let printed = serde_json::to_writer(&mut out, &Line::from(entry));
            let printed = printed
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out));
            printed
                .map(ControlFlow::Continue)
                .map_err(Failure::of_output)
        })?;
        out.flush().map_err(Failure::of_output)
    }
}
