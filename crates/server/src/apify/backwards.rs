//! Reads a range newest first, in bounded memory: a page at a time, from its end.
//!
//! How many records fill a page is a guess from the page before. When they turn out larger, only the
//! last page's worth is kept and the places of the others are noted, so those are read once more.

use bucketlog::{Chunk, Generation, Offset, OffsetRange, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    reply::{Lines, Source},
    request::ReadRequest,
};

/// A page holds at most this much, or else one chunk.
const PAGE_BYTES: usize = 4 << 20;

const FIRST_GUESS: u64 = 256;

/// The records of a range, from its last to its first. It does nothing until it is polled.
pub(super) fn lines_in(
    source: &Source,
    store: &str,
    generation: Generation,
    range: OffsetRange,
) -> Lines {
    let pages = Pages {
        source: source.clone(),
        store: store.to_owned(),
        generation,
        unread: range,
        put_back: Vec::new(),
        guess: FIRST_GUESS,
    };
    let reversed_pages = stream::try_unfold(pages, async |mut pages| {
        let Some(range) = pages.next_range() else {
            return Ok(None);
        };
        let page = pages.read_end_of(range).await?;
        let bytes = page.iter().map(|chunk| chunk.lines().len()).sum();
        let reservation = pages.source.memory.reserve(bytes as u64).await?;
        let reverse = move || reservation.attach(reversed(&page, bytes));
        let lines = pages.source.app.export_workers.run(reverse).await?;
        Ok(Some((lines, pages)))
    });
    reversed_pages.boxed()
}

struct Pages {
    source: Source,
    store: String,
    generation: Generation,
    unread: OffsetRange,
    /// Pages that were read but did not fit, in order. They come after `unread`.
    put_back: Vec<OffsetRange>,
    /// How many records to take from `unread` next.
    guess: u64,
}

impl Pages {
    fn next_range(&mut self) -> Option<OffsetRange> {
        self.put_back.pop().or_else(|| {
            let count = self.guess.min(self.unread.count());
            self.unread.end = Offset::new(self.unread.end.get() - count);
            (count > 0).then(|| OffsetRange::starting_at(self.unread.end, count))
        })
    }

    /// Gives the last page of `range`, and puts the others back.
    async fn read_end_of(&mut self, range: OffsetRange) -> Result<Vec<Chunk>> {
        let request = ReadRequest::default().narrowed_to(self.generation, range);
        let mut chunks = self.source.records(&self.store, &request).await?;
        let (mut page, mut start, mut bytes) = (Vec::new(), range.start, 0);
        while let Some(chunk) = chunks.try_next().await? {
            if bytes > 0 && bytes + chunk.lines().len() > PAGE_BYTES {
                let end = chunk.range().start;
                self.put_back.push(OffsetRange::new(start, end));
                (page, start, bytes) = (Vec::new(), end, 0);
            }
            bytes += chunk.lines().len();
            page.push(chunk);
        }
        // Aiming at half a page leaves room for somewhat larger records.
        let fitting = (range.end - start) * (PAGE_BYTES / 2) as u64 / bytes.max(1) as u64;
        self.guess = fitting.clamp(1, self.guess * 8);
        Ok(page)
    }
}

fn reversed(page: &[Chunk], bytes: usize) -> Bytes {
    let mut out = Vec::with_capacity(bytes);
    for lines in page.iter().rev().map(Chunk::lines) {
        let mut end = lines.len();
        let newlines_between = memchr::memrchr_iter(b'\n', lines).skip(1);
        for start in newlines_between.map(|at| at + 1).chain([0]) {
            out.extend_from_slice(&lines[start..end]);
            end = start;
        }
    }
    out.into()
}
