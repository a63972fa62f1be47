//! Noticing that the clocks disagree, and saying so.

use std::time::Duration;

use bucketlog_types::{Clock, Timestamp, in_days_or_less};

use super::{AGREEMENT, reckoning::WAIT};

/// Each doubt is logged when it begins and when it ends. In all calls, `tolerance` is the least
/// difference to report, and `None` reports nothing.
pub(super) struct Doubts {
    /// This machine's time of day and uptime, when they last moved together.
    in_step: (Timestamp, Duration),
    step: Option<String>,
    skew: Option<String>,
    gap: Option<String>,
    /// The uptime at which the step was first seen.
    stepped_at: Option<Duration>,
}

impl Doubts {
    pub fn new(clock: &dyn Clock) -> Self {
        Self {
            in_step: (clock.now(), clock.uptime()),
            step: None,
            skew: None,
            gap: None,
            stepped_at: None,
        }
    }

    pub fn first(&self) -> Option<String> {
        [&self.skew, &self.step, &self.gap]
            .into_iter()
            .flatten()
            .next()
            .cloned()
    }

    /// Holds this machine's time of day against its monotonic clock, and gives the time by the latter.
    /// A step that lasts for an hour is taken to have put the clock right.
    pub fn watch(&mut self, clock: &dyn Clock, tolerance: Option<Duration>) -> Timestamp {
        let (now, uptime) = (clock.now(), clock.uptime());
        let mut expected = self.in_step.0 + uptime.saturating_sub(self.in_step.1);
        if apart(now, expected) <= AGREEMENT
            || uptime >= *self.stepped_at.get_or_insert(uptime) + WAIT
        {
            self.in_step = (now, uptime);
            self.stepped_at = None;
            expected = now;
        }
        let doubt = difference(now, expected, tolerance).map(|by| {
            format!("this machine's clock has stepped, and is {by} the time that has passed")
        });
        update(&mut self.step, doubt);
        expected
    }

    /// Holds the clock that dates pushes against the others. Gives its time, or an earlier one that disagrees.
    pub fn compare(
        &mut self,
        clock: &dyn Clock,
        of_buffer: Timestamp,
        of_bucket: Option<Timestamp>,
        tolerance: Option<Duration>,
    ) -> Timestamp {
        let own = clock.now();
        if of_bucket.is_some_and(|time| apart(time, own) <= AGREEMENT) {
            // The bucket confirms whatever step there has been.
            self.in_step = (own, clock.uptime());
        }
        let by_uptime = self.watch(clock, tolerance);
        let others = [
            ("the database's", Some(of_buffer)),
            ("the bucket's", of_bucket),
        ];
        let doubt = others.into_iter().find_map(|(whose, time)| {
            let by = difference(own, time?, tolerance)?;
            Some(format!("this machine's clock is {by} {whose}"))
        });
        update(&mut self.skew, doubt);
        let witnesses = [own, by_uptime].into_iter().chain(of_bucket);
        let earlier = witnesses.filter(|time| of_buffer.since(*time) > AGREEMENT);
        earlier.min().unwrap_or(of_buffer)
    }

    /// A gap of less than the wait delays retention by less than that, which is not worth an alarm.
    pub fn note_gap(&mut self, unconfirmed: Duration, tolerance: Option<Duration>) {
        let doubt = (tolerance.is_some() && unconfirmed > WAIT).then(|| {
            format!(
                "the clock says that these stores were last open {} ago, which nothing else confirms; \
                 if that is right you need do nothing, since it is accepted after an hour of running",
                in_seconds(unconfirmed)
            )
        });
        update(&mut self.gap, doubt);
    }
}

fn update(slot: &mut Option<String>, doubt: Option<String>) {
    let doubt = doubt
        .map(|doubt| format!("{doubt}; meanwhile retention and expiry keep what may be too young"));
    match (&slot, &doubt) {
        (None, Some(doubt)) => tracing::warn!("{doubt}"),
        (Some(_), None) => tracing::info!("a doubt about the clock has ended"),
        _ => {}
    }
    *slot = doubt;
}

fn apart(one: Timestamp, other: Timestamp) -> Duration {
    one.since(other).max(other.since(one))
}

/// As in "40d ahead of", if `one` is further from `other` than `tolerance`.
fn difference(one: Timestamp, other: Timestamp, tolerance: Option<Duration>) -> Option<String> {
    let side = if one > other { "ahead of" } else { "behind" };
    (apart(one, other) > tolerance?).then(|| format!("{} {side}", in_seconds(apart(one, other))))
}

fn in_seconds(time: Duration) -> String {
    in_days_or_less(Duration::from_secs(time.as_secs_f64().round() as u64))
}
