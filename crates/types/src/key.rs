//! Generations, and the keys of objects. Record numbers, which count from 1, exist only in here.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, Offset, OffsetRange, StoreName};

/// Rises whenever an offset of a store could come to mean another record: when its name is used
/// again after a delete, and when it is recovered from the bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Generation(u64);

impl Generation {
    /// The generation of a store whose name is new.
    pub const FIRST: Self = Self(1);

    /// The generation with this number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// Its number, from 1.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// The generation after this one.
    #[must_use]
    pub const fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl From<u64> for Generation {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names a sealed batch and the object that it becomes. One key only ever holds one set of records.
///
/// As text it gives record numbers, from 1 and with both ends included, and the generation from the
/// second on: `events/00000000000000000101-00000000000000000110.g2`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ObjectKey {
    /// The store that the records belong to.
    pub store: StoreName,
    /// The generation that they were pushed in.
    pub generation: Generation,
    /// Their offsets.
    pub range: OffsetRange,
}

impl ObjectKey {
    /// The key of the records in `range`.
    pub fn new(store: StoreName, generation: Generation, range: OffsetRange) -> Self {
        Self {
            store,
            generation,
            range,
        }
    }

    /// Whether it holds all the records of `other`, and more. A merge makes such an object.
    pub fn covers(&self, other: &Self) -> bool {
        (&self.store, self.generation) == (&other.store, other.generation)
            && self.range != other.range
            && self.range.intersect(other.range) == other.range
    }

    /// What the keys of all objects of `store` begin with, and those of no other store.
    pub fn store_prefix(store: &StoreName) -> String {
        format!("{store}/")
    }

    /// What the keys of all objects that start where this one does begin with.
    pub fn start_prefix(&self) -> String {
        format!("{}/{:020}-", self.store, self.range.start + 1)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:020}", self.start_prefix(), self.range.end)?;
        if self.generation > Generation::FIRST {
            write!(f, ".g{}", self.generation)?;
        }
        Ok(())
    }
}

impl FromStr for ObjectKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_loosely(text)
            // Only the one spelling counts, so that two texts never name the same records.
            .filter(|key| !key.range.is_empty() && key.to_string() == text)
            .ok_or_else(|| {
                Error::new(
                    ErrorKind::InvalidInput,
                    format!("{text:?} is not an object key"),
                )
            })
    }
}

fn parse_loosely(text: &str) -> Option<ObjectKey> {
    let (store, name) = text.split_once('/')?;
    let (numbers, generation) = name.split_once(".g").unwrap_or((name, "1"));
    let (first, last) = numbers.split_once('-')?;
    let start = first.parse::<u64>().ok()?.checked_sub(1)?;
    let range = OffsetRange::new(Offset::new(start), Offset::new(last.parse().ok()?));
    Some(ObjectKey::new(
        store.parse().ok()?,
        Generation(generation.parse().ok()?),
        range,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const NUMBERS: &str = "00000000000000000101-00000000000000000110";

    #[test]
    fn a_key_names_record_numbers_and_any_later_generation() {
        let range = OffsetRange::starting_at(Offset::new(100), 10);
        for (generation, suffix) in [(1, ""), (2, ".g2"), (10, ".g10")] {
            let key = ObjectKey::new("a.g2".parse().unwrap(), generation.into(), range);
            assert_eq!(key.to_string(), format!("a.g2/{NUMBERS}{suffix}"));
            assert_eq!(key.to_string().parse::<ObjectKey>().unwrap(), key);
        }
    }

    #[test]
    fn other_spellings_and_empty_ranges_are_not_keys() {
        let suffixes =
            [".g1", ".g0", ".g02", ".g+2", ".tmp", "/x"].map(|end| format!("a/{NUMBERS}{end}"));
        let others = [
            "a/101-110",
            "a/00000000000000000101-00000000000000000100",
            "a/00000000000000000000-00000000000000000001",
            "_meta/00000000000000000001-00000000000000000001",
        ];
        for text in suffixes.iter().map(String::as_str).chain(others) {
            assert!(text.parse::<ObjectKey>().is_err(), "{text}");
        }
    }
}
