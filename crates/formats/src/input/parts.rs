//! Checks a large file whose records begin lines, in parts and on several threads.
//!
//! If the file begins an array, each cut is taken to follow a comma of that array, and otherwise to
//! lie outside all brackets. Parts that are good on those terms are good when joined. The reverse
//! does not hold, and only a pass from the start can name a fault's line. So this can show that a
//! file is good, and leaves all else to that pass.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    num::NonZero,
    ops::Range,
    os::unix::fs::FileExt,
    thread,
};

use bucketlog_types::{Voucher, limits::MAX_RECORD_BYTES};
use parking_lot::Mutex;

use super::{
    BytesRead, ReadOptions, Reader,
    checked::{Checked, Vouched},
    parser::BOM,
};

/// More threads than this outrun any disk.
const MAX_THREADS: usize = 8;
/// A part's records are thrown away in runs of this size, which stay in the processor's cache.
const RUN_BYTES: usize = 128 << 10;
/// How much is read at a time in search of a line's start.
const SEARCH_BYTES: usize = 16 << 10;

/// The number of records in `range` of `file`, if it has several parts and all are good.
pub(super) fn check_if_good(
    file: &File,
    range: Range<u64>,
    options: &ReadOptions,
    progress: &BytesRead,
) -> Option<(u64, Checked)> {
    let most_parts = range
        .end
        .saturating_sub(range.start)
        .div_ceil(options.piece_bytes as u64);
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = most_parts.min(cores.min(MAX_THREADS) as u64);
    if threads < 2 {
        return None;
    }
    let mut head = [0; 4];
    file.read_exact_at(&mut head, range.start).ok()?;
    let is_json = !options.text_lines && options.unwind.is_none();
    let check = Check {
        file,
        range: range.clone(),
        is_array: is_json && head.strip_prefix(BOM).unwrap_or(&head).starts_with(b"["),
        options: options
            .clone()
            .skip_invalid(false)
            .keep_invalid(false)
            .skip_records(0),
        progress,
        work: Mutex::new(Some(Work {
            uncut: range.clone(),
            noted_to: range.start,
            ..Work::default()
        })),
    };
    thread::scope(|scope| {
        for _ in 1..threads {
            // The other threads do the work of one that cannot be started.
            (thread::Builder::new().spawn_scoped(scope, || check.run())).ok();
        }
        check.run();
    });
    let work = check.work.into_inner()?;
    Some((work.records, work.checked))
}

struct Check<'a> {
    file: &'a File,
    range: Range<u64>,
    is_array: bool,
    options: ReadOptions,
    progress: &'a BytesRead,
    /// `None` once a part has turned out not to be good.
    work: Mutex<Option<Work>>,
}

#[derive(Default)]
struct Work {
    uncut: Range<u64>,
    /// The parts that are done while one before them is not: by their start, with their end.
    early: BTreeMap<u64, (u64, Vouched)>,
    noted_to: u64,
    records: u64,
    checked: Checked,
}

impl Check<'_> {
    fn run(&self) {
        while let Some(part) = self.next_part() {
            let piece = self.check(part.clone());
            let mut work = self.work.lock();
            match (&mut *work, piece) {
                (Some(work), Some(piece)) => work.note(part, piece),
                _ => *work = None,
            }
        }
    }

    fn next_part(&self) -> Option<Range<u64>> {
        let mut work = self.work.lock();
        let uncut = &mut work.as_mut().filter(|work| !work.uncut.is_empty())?.uncut;
        let Some(end) = self.end_of_part(uncut) else {
            *work = None;
            return None;
        };
        Some(std::mem::replace(&mut uncut.start, end)..end)
    }

    /// Cuts before a line that begins with `{`. In plain JSON Lines, that is where a [`Reader`] ends
    /// its piece. Gives `None` if no such line is near.
    fn end_of_part(&self, uncut: &Range<u64>) -> Option<u64> {
        let from = uncut.start + self.options.piece_bytes as u64 - 1;
        let mut text = [0; SEARCH_BYTES];
        // The reads overlap by a byte, since the line end may be the last of one.
        for at in (from..from + MAX_RECORD_BYTES as u64).step_by(SEARCH_BYTES - 1) {
            let len = uncut.end.saturating_sub(at).min(SEARCH_BYTES as u64) as usize;
            self.file.read_exact_at(&mut text[..len], at).ok()?;
            if let Some(newline) = memchr::memmem::find(&text[..len], b"\n{") {
                return Some(at + newline as u64 + 1);
            }
            if len < SEARCH_BYTES {
                return Some(uncut.end);
            }
        }
        None
    }

    fn check(&self, left: Range<u64>) -> Option<Vouched> {
        let text_bytes = usize::try_from(left.end - left.start).ok()?;
        let begins_in_array = self.is_array && left.start > self.range.start;
        let ends_in_array = self.is_array && left.end < self.range.end;
        let part = Part {
            file: self.file,
            left,
            progress: self.progress,
        };
        let options = self.options.clone().piece_bytes(RUN_BYTES);
        let reader = Reader::new(part, &options).may_stall(false);
        Some(Vouched {
            voucher: Voucher::of(reader.part(begins_in_array, ends_in_array)).ok()?,
            text_bytes,
            ends_in_array,
        })
    }
}

impl Work {
    fn note(&mut self, part: Range<u64>, piece: Vouched) {
        self.early.insert(part.start, (part.end, piece));
        while let Some((end, piece)) = self.early.remove(&self.noted_to) {
            self.noted_to = end;
            self.records += piece.voucher.count();
            self.checked.note(piece);
        }
    }
}

struct Part<'a> {
    file: &'a File,
    left: Range<u64>,
    progress: &'a BytesRead,
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.left.end - self.left.start).min(buffer.len() as u64);
        (self.file).read_exact_at(&mut buffer[..len as usize], self.left.start)?;
        self.left.start += len;
        self.progress.add(len);
        Ok(len as usize)
    }
}
