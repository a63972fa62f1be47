use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader},
    path::PathBuf,
};

use bucketlog_seglog::{Commit, Options, SegmentedLog, TransactionLog};
use clap::Args;

use super::{entries, line::Line, open};
use crate::{
    failure::{Failure, Outcome},
    terminal,
};

/// How far reading may run ahead of the disk, counting each entry as at least `MIN_ENTRY_BYTES`.
const AHEAD_BYTES: usize = 16 << 20;
const MIN_ENTRY_BYTES: usize = 256;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Append entries from standard input, creating the log
///
/// The input is what dump prints, where seq and timestamp may be left out. If an entry is refused,
/// those before it stay in the log.
#[derive(Args)]
#[command(after_help = r#"Example:
  echo '{"op":"put","key":"colour","value":"green"}' | bucketlog log append my-log"#)]
pub struct Append {
    /// The log's directory
    logdir: PathBuf,
}

impl Append {
    pub fn run(self) -> Outcome {
        let log = open(&self.logdir, Options::default())?;
        let mut pipeline = Pipeline::default();
        let read = pipeline.submit_all(&log, io::stdin().lock());
        let written = pipeline.wait_until_ahead_by(0);
        let closed = log.close().map_err(|error| error.to_string());
        let appended = entries(pipeline.committed);
        match written.and(read).and(closed) {
            Ok(()) => {
                terminal::note(format_args!("appended {appended}"));
                Ok(())
            }
            Err(cause) => Err(Failure::Failed(format!("{cause}; {appended} went in"))),
        }
    }
}

/// Each entry is a batch of its own, so that damage to one costs no other. They share syncs.
#[derive(Default)]
struct Pipeline {
    pending: VecDeque<(Commit, usize)>,
    pending_bytes: usize,
    committed: u64,
}

impl Pipeline {
    fn submit_all(&mut self, log: &SegmentedLog, input: impl io::Read) -> Result<(), String> {
        let mut input = BufReader::new(input);
        if input
            .fill_buf()
            .is_ok_and(|start| start.starts_with(BYTE_ORDER_MARK))
        {
            input.consume(BYTE_ORDER_MARK.len());
        }
        // Not line by line, because `jq` spreads an object over several.
        let lines = serde_json::Deserializer::from_reader(input).into_iter::<Line>();
        for (line, number) in lines.zip(1_u64..) {
            let refused =
                |cause: String| format!("cannot append entry {number} of the input: {cause}");
            let line = line.map_err(|cause| refused(cause.to_string()))?;
            let submitted = line.with_entry(|entry| {
                let bytes = MIN_ENTRY_BYTES.max(entry.key.len() + entry.value.len());
                log.submit(&[entry]).map(|commit| (commit, bytes))
            });
            let submitted = submitted.map_err(refused)?;
            let (commit, bytes) = submitted.map_err(|cause| refused(cause.to_string()))?;
            self.pending.push_back((commit, bytes));
            self.pending_bytes += bytes;
            self.wait_until_ahead_by(AHEAD_BYTES)?;
        }
        Ok(())
    }

    fn wait_until_ahead_by(&mut self, limit: usize) -> Result<(), String> {
        while self.pending_bytes > limit
            && let Some((commit, bytes)) = self.pending.front()
        {
            commit.wait().map_err(|error| error.to_string())?;
            self.pending_bytes -= bytes;
            self.committed += 1;
            self.pending.pop_front();
        }
        Ok(())
    }
}
