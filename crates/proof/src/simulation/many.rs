//! Runs many cases, on every core.

use std::{
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use anyhow::{Result, ensure};
use parking_lot::Mutex;

use super::{Case, Run};
use crate::Tally;

/// One bug fails many cases, and so many are enough to look at.
const MOST_FAILURES: usize = 30;

/// Gives the sum of the cases' tallies, or an error with a line for each that failed.
pub fn run_all(cases: &[Case]) -> Result<Tally> {
    let next = AtomicUsize::new(0);
    let (tally, failures) = (Mutex::new(Tally::default()), Mutex::new(Vec::new()));
    let work = || {
        while failures.lock().len() < MOST_FAILURES
            && let Some(&case) = cases.get(next.fetch_add(1, Ordering::Relaxed))
        {
            match Run::new(case).finish() {
                Ok(report) => tally.lock().merge(&report.tally),
                Err(failure) => failures.lock().push(failure.to_string()),
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(work);
        }
    });
    let (begun, failures) = (next.into_inner().min(cases.len()), failures.into_inner());
    ensure!(
        failures.is_empty(),
        "{} of {begun} runs failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
    Ok(tally.into_inner())
}
