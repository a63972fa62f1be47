//! Checks a large file of JSON Lines in parts, on a thread each.
//!
//! Inputs that are good by themselves are good when joined. The reverse does not hold, since a cut
//! may fall inside an array, and only a pass from the start can name a fault's line. So this can
//! show that a file is good, and leaves all else to that pass.

use std::{
    fs::File,
    io::{self, Read},
    num::NonZero,
    ops::Range,
    os::unix::fs::FileExt,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use super::{Progress, ReadOptions, Reader};

/// A smaller part is checked in about the time that starting on it takes.
const MIN_PART_BYTES: u64 = 1 << 20;
/// More threads than this outrun any disk.
const MAX_PARTS: usize = 8;
/// How far a line's start is looked for.
const SEARCH_BYTES: usize = 64 << 10;

/// Whether a file of this size has room for two parts.
pub(super) fn is_worth_cutting(len: u64) -> bool {
    len >= 2 * MIN_PART_BYTES
}

/// The number of records in `range` of `file`, if it has several parts and all are good.
pub(super) fn count_if_good(
    file: &File,
    range: Range<u64>,
    options: &ReadOptions,
    progress: &Progress,
) -> Option<u64> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let parts = cut(file, range, cores.min(MAX_PARTS) as u64);
    if parts.len() < 2 {
        return None;
    }
    let options = options.clone().skip_invalid(false).skip_records(0);
    let given_up = AtomicBool::new(false);
    let count = |left| {
        let part = Part {
            file,
            left,
            progress,
            given_up: &given_up,
        };
        let pieces = Reader::new(part, &options).may_stall(false);
        let count: Option<u64> = pieces.map(|piece| Some(piece.ok()?.count())).sum();
        given_up.fetch_or(count.is_none(), Relaxed);
        count
    };
    thread::scope(|scope| {
        let start = |part| thread::Builder::new().spawn_scoped(scope, move || count(part));
        let threads = Vec::from_iter(parts.into_iter().map(start));
        (threads.into_iter())
            .map(|thread| thread.ok()?.join().ok()?)
            .sum()
    })
}

/// At most `most` parts, of which each but the first begins a line with `{`.
fn cut(file: &File, range: Range<u64>, most: u64) -> Vec<Range<u64>> {
    let len = range.end.saturating_sub(range.start);
    let count = most.min(len / MIN_PART_BYTES);
    let record_after = |at: u64| {
        let mut text = vec![0; SEARCH_BYTES];
        file.read_exact_at(&mut text, at).ok()?;
        Some(at + memchr::memmem::find(&text, b"\n{")? as u64 + 1)
    };
    let cuts = (1..count).filter_map(|n| record_after(range.start + len / count * n));
    let mut start = range.start;
    (cuts.chain([range.end]))
        .map(|end| std::mem::replace(&mut start, end)..end)
        .collect()
}

struct Part<'a> {
    file: &'a File,
    left: Range<u64>,
    progress: &'a Progress,
    given_up: &'a AtomicBool,
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.given_up.load(Relaxed) {
            return Err(io::Error::other("another part is not good"));
        }
        let len = (self.left.end - self.left.start).min(buffer.len() as u64);
        (self.file).read_exact_at(&mut buffer[..len as usize], self.left.start)?;
        self.left.start += len;
        self.progress.add(len);
        Ok(len as usize)
    }
}
