//! The trait that every log implements.

use std::{
    ops::{ControlFlow, RangeInclusive},
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    Commit, Compaction, CompactionReport, Cursor, Entry, Error, ErrorKind, Horizon, NewEntry,
    OwnedEntry, Result, Seq, Tail, cursor::CopyingCursor,
};

/// Receives each entry of a scan, and says whether to go on.
pub type Visitor<'v> = dyn FnMut(Entry<'_>) -> ControlFlow<()> + 'v;

/// An ordered, durable list of puts, deletes and appends.
///
/// An implementation needs only the first six methods. One that wraps another log must also pass on
/// [`sync`](Self::sync) and [`close`](Self::close). All but the two that submit,
/// [`next_seq`](Self::next_seq), [`size`](Self::size) and [`horizon`](Self::horizon) may block.
///
/// The folds work on a `dyn TransactionLog` in an `Arc` or a `Box` too. On a `&dyn`, write
/// `(&log).fold_left(..)`.
///
/// # Errors
///
/// A write fails with `InvalidInput` or `Busy`, and then stored nothing, or with `DiskFull` or
/// `Io`, which leave it as [`Commit`] describes. A read or a compaction fails with `Damaged`,
/// `UnknownFormat`, `DiskFull` or `Io`. After [`close`](Self::close) they all fail with `Closed`.
/// [`ErrorKind`] says what to do about each.
#[expect(clippy::missing_errors_doc, reason = "the trait states them once")]
pub trait TransactionLog: Send + Sync {
    /// Gives `batch` its place in the log, and starts to write it, all or nothing.
    ///
    /// It does no I/O and waits for none, so it may be called on an async runtime. An error means
    /// that nothing was written. An entry without a number gets the one after the entry before
    /// it. Commits succeed in the order of their submission, so the commit of an empty batch
    /// tells when all before it are done.
    fn submit(&self, batch: &[NewEntry<'_>]) -> Result<Commit>;

    /// Visits the entries in `range`, in order, as they were committed when the call began.
    ///
    /// Both ends are included; a reversed range is empty. `visit` may use the log.
    fn scan(&self, range: RangeInclusive<Seq>, visit: &mut Visitor<'_>) -> Result<()>;

    /// The number that the next entry will be given: 1 for a new log.
    ///
    /// It never falls, except that a crash takes back the numbers of what was not yet durable.
    fn next_seq(&self) -> Seq;

    /// The bytes that the log takes up.
    fn size(&self) -> u64;

    /// Drops entries that a later put or delete of their key supersedes. The rest keep their numbers.
    fn compact(&self, options: &Compaction) -> Result<CompactionReport>;

    /// Lets writing go on after a failed write or sync. It does nothing to a healthy log.
    ///
    /// Until it succeeds, every write fails. Once it has, the failed writes are gone for good, so
    /// their callers may repeat them. Their numbers are not assigned again, though a caller may name
    /// them again.
    fn resume(&self) -> Result<()>;

    /// Like [`submit`](Self::submit), where one entry's value goes on with `tail`.
    ///
    /// The provided method copies it. [`SegmentedLog`](crate::SegmentedLog) first touches its bytes
    /// when it writes them, so a caller that submits under a lock holds that only briefly.
    fn submit_with_tail(&self, batch: &[NewEntry<'_>], tail: Tail) -> Result<Commit> {
        tail.copied_into(batch, |batch| self.submit(batch))
    }

    /// Writes one entry under the caller's number, and waits for its commit.
    fn write_entry(&self, seq: Seq, entry: NewEntry<'_>) -> Result<()> {
        self.write(entry.with_seq(seq)).map(drop)
    }

    /// Writes one entry, waits for its commit, and returns its number.
    fn write(&self, entry: NewEntry<'_>) -> Result<Seq> {
        self.write_batch(&[entry])
    }

    /// Writes `batch`, all or nothing, waits for its commit, and returns its first number.
    fn write_batch(&self, batch: &[NewEntry<'_>]) -> Result<Seq> {
        self.submit(batch)?.wait()
    }

    /// Visits the entries numbered `seqs`, which must rise. Absent ones are passed over.
    fn scan_each(&self, seqs: &[Seq], visit: &mut Visitor<'_>) -> Result<()> {
        check_rising(seqs)?;
        let mut flow = ControlFlow::Continue(());
        for run in seqs.chunk_by(|a, b| a.next() == *b) {
            self.scan(run[0]..=run[run.len() - 1], &mut |entry| {
                flow = visit(entry);
                flow
            })?;
            if flow.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// Reads the entry numbered `seq`, if there is one.
    fn get(&self, seq: Seq) -> Result<Option<OwnedEntry>> {
        let mut found = None;
        self.scan(seq..=seq, &mut |entry| {
            found = Some(entry.into());
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    /// Lends the entries in `range` one at a time.
    ///
    /// This crate's logs lend from their own buffers, as of this call. The provided method
    /// copies from a series of scans, and so may see a compaction that runs between two of them.
    fn entries(&self, range: RangeInclusive<Seq>) -> Result<Box<dyn Cursor + '_>> {
        Ok(Box::new(CopyingCursor::new(self, range)))
    }

    /// Waits until an entry numbered `seq` or more has been committed; false if `timeout` passed first.
    fn wait_for(&self, seq: Seq, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        loop {
            let mut found = false;
            self.scan(seq..=Seq::MAX, &mut |_| {
                found = true;
                ControlFlow::Break(())
            })?;
            if found || start.elapsed() >= timeout {
                return Ok(found);
            }
            std::thread::sleep(timeout.min(Duration::from_millis(5)));
        }
    }

    /// Drops every entry numbered below `seq`, for a caller whose snapshot covers them.
    ///
    /// Entries that are not committed yet are never dropped.
    fn drop_before(&self, seq: Seq) -> Result<()> {
        let message = format!("this log cannot drop the entries before {seq}");
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// How far the log has forgotten what a [`Follower`](crate::Follower) needs.
    ///
    /// It must change in the same instant as what new scans see.
    fn horizon(&self) -> Result<Horizon> {
        let message = "this log does not say which deletes it dropped, so it cannot be followed";
        Err(Error::new(ErrorKind::Unsupported, message))
    }

    /// Makes durable all that was submitted before, for a log that does not sync every commit.
    fn sync(&self) -> Result<()> {
        self.write_batch(&[]).map(drop)
    }

    /// Finishes pending writes and gives up what the log holds, even if it is still shared.
    fn close(&self) -> Result<()> {
        Ok(())
    }

    /// Folds the entries in `range`, with a step that can stop early or fail.
    fn try_fold_left_range<A, E: From<Error>>(
        &self,
        range: RangeInclusive<Seq>,
        initial: A,
        mut step: impl FnMut(A, Entry<'_>) -> Result<ControlFlow<A, A>, E>,
    ) -> Result<A, E>
    where
        Self: Sized,
    {
        let mut cursor = self.entries(range)?;
        let mut folded = initial;
        while let Some(entry) = cursor.next_entry()? {
            match step(folded, entry)? {
                ControlFlow::Continue(next) => folded = next,
                ControlFlow::Break(last) => return Ok(last),
            }
        }
        Ok(folded)
    }

    /// Folds the entries in `range`. Both ends are included; a reversed range is empty.
    fn fold_left_range<A>(
        &self,
        range: RangeInclusive<Seq>,
        initial: A,
        mut step: impl FnMut(A, Entry<'_>) -> A,
    ) -> Result<A>
    where
        Self: Sized,
    {
        self.try_fold_left_range(range, initial, |folded, entry| {
            Ok(ControlFlow::Continue(step(folded, entry)))
        })
    }

    /// Folds every entry.
    fn fold_left<A>(&self, initial: A, step: impl FnMut(A, Entry<'_>) -> A) -> Result<A>
    where
        Self: Sized,
    {
        self.fold_left_range(Seq::ALL, initial, step)
    }

    /// Visits every entry.
    fn for_each(&self, mut visit: impl FnMut(Entry<'_>)) -> Result<()>
    where
        Self: Sized,
    {
        self.fold_left((), |(), entry| visit(entry))
    }

    /// Visits every entry, until the first failure.
    fn try_for_each<E: From<Error>>(
        &self,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<(), E>
    where
        Self: Sized,
    {
        self.try_fold_left_range(Seq::ALL, (), |(), entry| {
            visit(entry).map(ControlFlow::Continue)
        })
    }
}

/// Makes pointers to a log logs themselves, which is what gives `dyn` its generic folds.
macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        impl<L: TransactionLog + ?Sized> TransactionLog for Arc<L> {
            $(fn $name(&self, $($argument: $type),*) -> $output { (**self).$name($($argument),*) })*
        }
        impl<L: TransactionLog + ?Sized> TransactionLog for Box<L> {
            $(fn $name(&self, $($argument: $type),*) -> $output { (**self).$name($($argument),*) })*
        }
        impl<L: TransactionLog + ?Sized> TransactionLog for &L {
            $(fn $name(&self, $($argument: $type),*) -> $output { (**self).$name($($argument),*) })*
        }
    };
}

forward! {
    submit(batch: &[NewEntry<'_>]) -> Result<Commit>;
    submit_with_tail(batch: &[NewEntry<'_>], tail: Tail) -> Result<Commit>;
    scan(range: RangeInclusive<Seq>, visit: &mut Visitor<'_>) -> Result<()>;
    next_seq() -> Seq;
    size() -> u64;
    compact(options: &Compaction) -> Result<CompactionReport>;
    write_entry(seq: Seq, entry: NewEntry<'_>) -> Result<()>;
    write(entry: NewEntry<'_>) -> Result<Seq>;
    write_batch(batch: &[NewEntry<'_>]) -> Result<Seq>;
    scan_each(seqs: &[Seq], visit: &mut Visitor<'_>) -> Result<()>;
    get(seq: Seq) -> Result<Option<OwnedEntry>>;
    entries(range: RangeInclusive<Seq>) -> Result<Box<dyn Cursor + '_>>;
    wait_for(seq: Seq, timeout: Duration) -> Result<bool>;
    drop_before(seq: Seq) -> Result<()>;
    horizon() -> Result<Horizon>;
    sync() -> Result<()>;
    resume() -> Result<()>;
    close() -> Result<()>;
}

pub(crate) fn check_rising(seqs: &[Seq]) -> Result<()> {
    if seqs.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    Err(Error::invalid("the sequence numbers to read must rise"))
}
