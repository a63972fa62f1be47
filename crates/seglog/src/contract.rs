//! The checks that every [`TransactionLog`] must pass. Call them from a test of your own log.
//!
//! ```
//! bucketlog_seglog::contract::check(bucketlog_seglog::MemoryLog::new);
//! ```
#![allow(clippy::unwrap_used, reason = "these are tests, and fail by panicking")]

use std::{
    ops::{ControlFlow, RangeInclusive},
    sync::Arc,
    thread,
    time::Duration,
};

use crate::{
    Bytes, Compaction, Error, ErrorKind, Follower, NewEntry, Op, OwnedEntry, Seq, Tail,
    TransactionLog,
};

type Log = Arc<dyn TransactionLog>;

/// Checks that the logs which `new_log` makes, each of them empty, keep the trait's promises.
///
/// A check of an optional method is left out if the log says that it is unsupported.
///
/// # Panics
///
/// At the first check that fails.
pub fn check<L: TransactionLog + 'static>(mut new_log: impl FnMut() -> L) {
    let checks: [fn(&Log); _] = [
        a_new_log_is_empty,
        entries_come_back_as_written,
        a_tail_comes_back_as_the_end_of_its_value,
        numbers_rise_and_may_have_gaps,
        a_refused_batch_leaves_nothing,
        ranges_include_both_ends,
        a_fold_can_stop_or_fail,
        chosen_entries_can_be_read,
        a_scan_does_not_see_what_happens_during_it,
        concurrent_batches_stay_whole,
        compaction_keeps_what_nothing_supersedes,
        deletes_expire_only_when_asked,
        dropping_a_prefix_is_exact,
        a_follower_gets_new_entries,
        a_follower_is_told_of_a_missed_delete,
    ];
    for check in checks {
        let log: Log = Arc::new(new_log());
        check(&log);
        log.close().unwrap();
    }
}

/// Checks that a log comes back as it was closed. `open` opens the same log each time, empty at first.
///
/// # Panics
///
/// At the first check that fails.
pub fn check_reopening<L: TransactionLog + 'static>(mut open: impl FnMut() -> L) {
    let log: Log = Arc::new(open());
    put_at(&log, &[2, 5]);
    drop(log.submit(&[NewEntry::delete(b"2")]).unwrap());
    log.close().unwrap();
    drop(log);

    let log: Log = Arc::new(open());
    assert_eq!(all(&log), [2, 5, 6], "a dropped commit is still written");
    log.compact(&drop_deletes()).unwrap();
    log.close().unwrap();
    drop(log);

    let log: Log = Arc::new(open());
    assert_eq!(all(&log), [5]);
    assert_eq!(log.next_seq(), Seq::new(7), "the next number never falls");
    assert!(log.write_entry(Seq::new(6), NewEntry::delete(b"")).is_err());
}

fn drop_deletes() -> Compaction {
    Compaction::full().drop_deletes_older_than(Duration::ZERO)
}

/// Puts each number under itself as the key.
fn put_at(log: &Log, numbers: &[u64]) {
    for &number in numbers {
        let key = number.to_string();
        log.write_entry(Seq::new(number), NewEntry::put(key.as_bytes(), b"v"))
            .unwrap();
    }
}

fn numbers(log: &Log, range: RangeInclusive<Seq>) -> Vec<u64> {
    let mut found = Vec::new();
    log.fold_left_range(range, (), |(), entry| found.push(entry.seq.get()))
        .unwrap();
    found
}

fn all(log: &Log) -> Vec<u64> {
    numbers(log, Seq::ALL)
}

fn is_unsupported<T>(result: &Result<T, Error>) -> bool {
    result
        .as_ref()
        .is_err_and(|error| error.kind() == ErrorKind::Unsupported)
}

fn a_tail_comes_back_as_the_end_of_its_value(log: &Log) {
    let batch = [b"a", b"b", b"c"].map(|key| NewEntry::append(key, key));
    let mut expected = Vec::new();
    let mut commits = Vec::new();
    for (index, len) in [(0, 0), (1, 10), (0, 5000), (1, 200_000), (2, 5000)] {
        let parts = [vec![1; len], Vec::new(), vec![2; len]];
        let mut values = batch.map(|entry| entry.value.to_vec());
        values[index].extend(parts.concat());
        expected.extend(values);
        let tail = Tail::new(index, parts.map(Bytes::from));
        commits.push(log.submit_with_tail(&batch, tail).unwrap());
    }
    for (batch, index) in [(&batch[..], 3), (&[NewEntry::delete(b"a")], 0)] {
        let refused = log.submit_with_tail(batch, Tail::new(index, [Bytes::from("x")]));
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    for commit in commits {
        commit.wait().unwrap();
    }
    let mut found = Vec::new();
    log.for_each(|entry| found.push(entry.value.to_vec()))
        .unwrap();
    assert!(found == expected, "the values differ");
}

fn a_new_log_is_empty(log: &Log) {
    assert_eq!(log.write_batch(&[]).unwrap(), Seq::FIRST);
    log.compact(&Compaction::full()).unwrap();
    log.resume().unwrap();
    assert_eq!((log.next_seq(), all(log)), (Seq::FIRST, vec![]));
    assert!(!log.wait_for(Seq::FIRST, Duration::ZERO).unwrap());
}

fn entries_come_back_as_written(log: &Log) {
    let large: Vec<_> = (0..300_000_u32).map(|n| (n % 251) as u8).collect();
    let batch = [
        NewEntry::put(b"", b"").with_timestamp(u64::MAX),
        NewEntry::append(b"\0\xff", &large).with_timestamp(0),
        NewEntry::delete(&large).with_timestamp(1_700_000_000_000),
    ];
    let commit = log.submit(&batch).unwrap();
    assert_eq!(
        (commit.first_seq(), commit.wait().unwrap()),
        (Seq::FIRST, Seq::FIRST)
    );
    for (new, seq) in batch.iter().zip((1..).map(Seq::new)) {
        assert!(log.get(seq).unwrap() == Some(OwnedEntry::from(new.resolve(seq, 0))));
    }
    assert!(log.size() > 0);
}

fn numbers_rise_and_may_have_gaps(log: &Log) {
    let entry = NewEntry::append(b"k", b"v");
    let refuses = |number| {
        let error = log.write_entry(Seq::new(number), entry).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
    };
    refuses(0);
    put_at(log, &[3, 10]);
    [10, 9, u64::MAX].into_iter().for_each(refuses);
    log.write_batch(&[entry, entry.with_seq(Seq::new(20)), entry])
        .unwrap();
    put_at(log, &[u64::MAX - 1]);
    assert_eq!(
        log.write(entry).unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    assert_eq!(all(log), [3, 10, 11, 20, 21, u64::MAX - 1]);
}

fn a_refused_batch_leaves_nothing(log: &Log) {
    let entry = NewEntry::put(b"k", b"v");
    assert!(
        log.submit(&[entry, entry, entry.with_seq(Seq::new(2))])
            .is_err()
    );
    assert_eq!(log.write(entry).unwrap(), Seq::FIRST);
    assert_eq!(all(log), [1]);
}

fn ranges_include_both_ends(log: &Log) {
    put_at(log, &[2, 4, 6, 8]);
    let between = |from, to| numbers(log, Seq::new(from)..=Seq::new(to));
    assert_eq!(between(4, 6), [4, 6]);
    assert_eq!(between(3, 7), [4, 6]);
    assert_eq!(between(0, u64::MAX), [2, 4, 6, 8]);
    for (from, to) in [(6, 4), (5, 5), (0, 1), (9, u64::MAX), (u64::MAX, u64::MAX)] {
        assert!(between(from, to).is_empty());
    }
}

fn a_fold_can_stop_or_fail(log: &Log) {
    put_at(log, &[1, 2, 3]);
    let sum = log.try_fold_left_range(Seq::ALL, 0, |sum, entry| match sum + entry.seq.get() {
        3 => Ok::<_, Error>(ControlFlow::Break(3)),
        sum => Ok(ControlFlow::Continue(sum)),
    });
    assert_eq!(sum.unwrap(), 3);
    let failed = log.try_for_each(|entry| Err(Error::new(ErrorKind::Rejected, entry.seq)));
    assert_eq!(failed.unwrap_err().to_string(), "1");
}

fn chosen_entries_can_be_read(log: &Log) {
    put_at(log, &[2, 3, 4, 7, 9, 12]);
    let mut found = Vec::new();
    let mut visit = |entry: crate::Entry<'_>| {
        found.push(entry.seq.get());
        match found.len() {
            4 => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        }
    };
    log.scan_each(&[], &mut visit).unwrap();
    assert!(log.scan_each(&[3, 2].map(Seq::new), &mut visit).is_err());
    log.scan_each(&[1, 2, 3, 5, 6, 7, 9, 12].map(Seq::new), &mut visit)
        .unwrap();
    assert_eq!(found, [2, 3, 7, 9]);
    assert_eq!(log.get(Seq::new(8)).unwrap(), None);
}

fn a_scan_does_not_see_what_happens_during_it(log: &Log) {
    put_at(log, &[1, 2, 3]);
    let mut found = Vec::new();
    let scanned = log.scan(Seq::ALL, &mut |entry| {
        found.push(entry.seq.get());
        log.write(NewEntry::delete(b"3")).unwrap();
        log.compact(&drop_deletes()).unwrap();
        ControlFlow::Continue(())
    });
    scanned.unwrap();
    assert_eq!((found, all(log)), (vec![1, 2, 3], vec![1, 2]));
}

fn concurrent_batches_stay_whole(log: &Log) {
    thread::scope(|scope| {
        for writer in 0..4_u8 {
            scope.spawn(move || {
                for round in 0..25_u8 {
                    let (key, value) = ([writer], [round]);
                    let first = log
                        .write_batch(&[NewEntry::append(&key, &value); 2])
                        .unwrap();
                    for seq in [first, first.next()] {
                        let entry = log.get(seq).unwrap().unwrap();
                        assert_eq!((&entry.key[..], &entry.value[..]), (&key[..], &value[..]));
                    }
                }
            });
        }
    });
    assert_eq!(all(log), Vec::from_iter(1..=200));
}

fn compaction_keeps_what_nothing_supersedes(log: &Log) {
    let [put, append] = [NewEntry::put, NewEntry::append].map(|op| move |key| op(key, b"v"));
    let delete = NewEntry::delete;
    let history = [
        put(b"a"),
        append(b"a"),
        append(b"b"),
        put(b"a"),
        append(b"a"),
    ];
    for entry in history
        .into_iter()
        .chain([put(b"c"), delete(b"c"), append(b"c")])
    {
        log.write(entry).unwrap();
    }
    let report = log.compact(&Compaction::full()).unwrap();
    assert_eq!(all(log), [3, 4, 5, 7, 8]);
    assert_eq!((report.entries_dropped, report.deletes_dropped), (3, 0));
    assert!(report.bytes_after < report.bytes_before);
    assert_eq!(log.get(Seq::new(7)).unwrap().unwrap().op, Op::Delete);
}

fn deletes_expire_only_when_asked(log: &Log) {
    put_at(log, &[1, 2]);
    log.write(NewEntry::delete(b"1").with_timestamp(0)).unwrap();
    log.write(NewEntry::delete(b"2").with_timestamp(u64::MAX))
        .unwrap();
    log.compact(&Compaction::full()).unwrap();
    assert_eq!(all(log), [3, 4]);
    let by_age = Compaction::full().drop_deletes_older_than(Duration::from_secs(1));
    assert_eq!(log.compact(&by_age).unwrap().deletes_dropped, 1);
    assert_eq!(all(log), [4]);
    log.compact(&drop_deletes()).unwrap();
    assert_eq!((all(log), log.next_seq()), (vec![], Seq::new(5)));
}

fn dropping_a_prefix_is_exact(log: &Log) {
    put_at(log, &[1, 2, 3, 4]);
    let dropped = log.drop_before(Seq::new(3));
    if is_unsupported(&dropped) {
        return;
    }
    dropped.unwrap();
    log.drop_before(Seq::new(2)).unwrap();
    assert_eq!(all(log), [3, 4]);
    log.drop_before(Seq::MAX).unwrap();
    log.write(NewEntry::put(b"k", b"v")).unwrap();
    assert_eq!(all(log), [5]);
}

fn follow(follower: &mut Follower, timeout: Duration) -> Result<Vec<u64>, ErrorKind> {
    let mut found = Vec::new();
    let read = follower.read(timeout, |entry| {
        found.push(entry.seq.get());
        ControlFlow::Continue(())
    });
    read.map(|_| found).map_err(|error| error.kind())
}

fn a_follower_gets_new_entries(log: &Log) {
    if is_unsupported(&log.horizon()) {
        return;
    }
    put_at(log, &[1, 2]);
    let mut follower = Follower::after(Arc::clone(log), Seq::FIRST);
    assert_eq!(follow(&mut follower, Duration::ZERO), Ok(vec![2]));
    assert_eq!(follow(&mut follower, Duration::from_millis(1)), Ok(vec![]));
    thread::scope(|scope| {
        scope.spawn(|| put_at(log, &[7]));
        assert_eq!(follow(&mut follower, Duration::MAX), Ok(vec![7]));
    });
}

fn a_follower_is_told_of_a_missed_delete(log: &Log) {
    if is_unsupported(&log.horizon()) {
        return;
    }
    let read = |follower: &mut Follower| follow(follower, Duration::ZERO);
    let [mut slow, mut quick, mut late] = [(); 3].map(|()| Follower::from_start(Arc::clone(log)));
    put_at(log, &[1, 2]);
    assert_eq!(read(&mut slow), Ok(vec![1, 2]));
    log.write(NewEntry::delete(b"1")).unwrap();
    assert_eq!(read(&mut quick), Ok(vec![1, 2, 3]));
    log.compact(&drop_deletes()).unwrap();
    assert_eq!(read(&mut slow), Err(ErrorKind::FellBehind));
    assert_eq!(read(&mut quick), Ok(vec![]));
    assert_eq!(read(&mut late), Ok(vec![2]));
    assert_eq!(read(&mut late), Ok(vec![]));
}
