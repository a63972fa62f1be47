//! Reading entries one at a time.

use std::ops::{ControlFlow, RangeInclusive};

use crate::{Entry, OwnedEntry, Result, Seq, TransactionLog, Visitor};

/// An iterator whose entries are lent until the next call.
pub trait Cursor: Send {
    /// The next entry, or `None` at the end.
    ///
    /// # Errors
    ///
    /// Those of any [read](TransactionLog#errors).
    fn next_entry(&mut self) -> Result<Option<Entry<'_>>>;
}

/// Hands the rest of `cursor` to `visit`.
pub(crate) fn drain(cursor: &mut impl Cursor, visit: &mut Visitor<'_>) -> Result<()> {
    while let Some(entry) = cursor.next_entry()? {
        if visit(entry).is_break() {
            break;
        }
    }
    Ok(())
}

/// A cursor for a log that can only scan.
pub(crate) struct CopyingCursor<'a, L: ?Sized> {
    log: &'a L,
    unread: RangeInclusive<Seq>,
    chunk: Vec<OwnedEntry>,
    lent: usize,
}

impl<'a, L: TransactionLog + ?Sized> CopyingCursor<'a, L> {
    const CHUNK_BYTES: usize = 1 << 20;

    pub fn new(log: &'a L, range: RangeInclusive<Seq>) -> Self {
        // A reader that also writes must still come to an end.
        let last = log.next_seq().previous().min(*range.end());
        Self {
            log,
            unread: *range.start()..=last,
            chunk: Vec::new(),
            lent: 0,
        }
    }

    fn refill(&mut self) -> Result<()> {
        let (mut chunk, mut bytes) = (Vec::new(), 0);
        self.log.scan(self.unread.clone(), &mut |entry| {
            bytes += size_of::<OwnedEntry>() + entry.key.len() + entry.value.len();
            chunk.push(OwnedEntry::from(entry));
            if bytes < Self::CHUNK_BYTES {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        if let Some(last) = chunk.last() {
            self.unread = last.seq.next()..=*self.unread.end();
        }
        (self.chunk, self.lent) = (chunk, 0);
        Ok(())
    }
}

impl<L: TransactionLog + ?Sized> Cursor for CopyingCursor<'_, L> {
    fn next_entry(&mut self) -> Result<Option<Entry<'_>>> {
        if self.lent >= self.chunk.len() {
            self.refill()?;
        }
        self.lent += 1;
        Ok(self.chunk.get(self.lent - 1).map(OwnedEntry::as_entry))
    }
}
