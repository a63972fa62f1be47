//! Adds records up in equal stretches of time.

use bucketlog_types::{Histogram, OffsetRange, Timestamp};

use crate::timeline::Period;

const SECOND: u64 = 1000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// The steps that people count time in. Longer ones are a day, doubled again and again.
const STEPS: [(u64, &[u64]); 4] = [
    (1, &[1, 2, 5, 10, 20, 50, 100, 200, 500]),
    (SECOND, &[1, 2, 5, 10, 15, 30]),
    (MINUTE, &[1, 2, 5, 10, 15, 30]),
    (HOUR, &[1, 2, 3, 6, 12]),
];

/// Consecutive records, of which it is known only that they were pushed from `earliest` to `latest`.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub records: OffsetRange,
    pub earliest: Timestamp,
    pub latest: Timestamp,
}

pub(super) struct Tally {
    period: Period,
    pub histogram: Histogram,
}

impl Tally {
    /// At most `bins` stretches, 2 or more, that hold the times from `first` to `last`.
    pub fn new(period: Period, first: Timestamp, last: Timestamp, bins: usize) -> Self {
        let (first, last) = (first.as_millis(), last.as_millis());
        let short = (STEPS.iter()).flat_map(|(unit, steps)| steps.iter().map(move |n| n * unit));
        let long = std::iter::successors(Some(DAY), |step| step.checked_mul(2));
        let step_ms = (short.chain(long))
            .find(|step| last / step - first / step < bins as u64)
            .unwrap_or(u64::MAX);
        let mut histogram = Histogram::default();
        histogram.start = Timestamp::from_millis(first - first % step_ms);
        histogram.step_ms = step_ms;
        histogram.counts = vec![0; (last / step_ms - first / step_ms + 1) as usize];
        Self { period, histogram }
    }

    /// Whether knowing each record's time would change nothing.
    pub fn is_settled(&self, run: &Run) -> bool {
        let (period, step) = (self.period, self.histogram.step_ms);
        let is_outside = run.latest < period.since || period.ends_by(run.earliest);
        let is_inside = period.holds(run.earliest) && period.holds(run.latest);
        let has_one_bin = run.earliest.as_millis() / step == run.latest.as_millis() / step;
        run.records.is_empty() || is_outside || (is_inside && has_one_bin)
    }

    pub fn add_at(&mut self, time: Timestamp, records: u64) {
        if !self.period.holds(time) {
            return;
        }
        // Only a step of the clock puts a record outside the stretches. The nearest takes it.
        let histogram = &mut self.histogram;
        let after = time.as_millis().saturating_sub(histogram.start.as_millis());
        let last = histogram.counts.len() as u64 - 1;
        histogram.counts[(after / histogram.step_ms).min(last) as usize] += records;
    }

    /// Spreads the run evenly over its time. Rounding loses no record.
    pub fn add(&mut self, run: &Run) {
        if self.is_settled(run) {
            return self.add_at(run.latest, run.records.count());
        }
        let millis = |time: Timestamp| u128::from(time.as_millis());
        let (from, to) = (millis(run.earliest), millis(run.latest) + 1);
        let pushed_before = |time| u128::from(run.records.count()) * (time - from) / (to - from);
        let (step, end) = (
            u128::from(self.histogram.step_ms),
            self.period.until.map_or(to, millis).min(to),
        );
        let mut at = from.max(millis(self.period.since));
        while at < end {
            let next = end.min(at - at % step + step);
            let records = (pushed_before(next) - pushed_before(at)) as u64;
            self.add_at(Timestamp::from_millis(at as u64), records);
            at = next;
        }
        self.histogram.estimated += run.records.count();
    }
}
