//! Counts what really happened, since a fault that never strikes proves nothing.

use std::{collections::BTreeMap, fmt};

/// How often each event has happened, by name.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    /// Counts `event` that many times more.
    pub fn add(&mut self, event: &'static str, times: u64) {
        *self.0.entry(event).or_default() += times;
    }

    /// Adds all of `other`.
    pub fn merge(&mut self, other: &Self) {
        (other.0.iter()).for_each(|(event, times)| self.add(event, *times));
    }

    /// How often `event` has happened.
    pub fn get(&self, event: &str) -> u64 {
        self.0.get(event).copied().unwrap_or(0)
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.0.iter()).try_for_each(|(event, times)| writeln!(f, "{times:>11}  {event}"))
    }
}
