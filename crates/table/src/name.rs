//! Places in a table, and the names of its files.

use std::fmt;

use bucketlog::{Generation, Offset, Timestamp};
use serde::{Deserialize, Serialize};

/// Where a record stands among all that stores of one name have had. Files are in this order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    /// The one that it was pushed in, which no later recovery changes.
    pub generation: Generation,
    pub offset: Offset,
}

impl Place {
    pub const START: Self = Self {
        generation: Generation::FIRST,
        offset: Offset::ZERO,
    };
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "g{:06}-{:020}", self.generation.get(), self.offset.get())
    }
}

/// A file's path in its store's folder. All of it follows from the file's first record.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct FileName {
    pub start: Place,
    pub date: String,
}

impl FileName {
    /// Gives `None` for a file that is not ours.
    pub fn parse(path: &str) -> Option<Self> {
        let (date, file) = path.strip_prefix("date=")?.split_once("/g")?;
        let (generation, offset) = file.strip_suffix(".parquet")?.split_once('-')?;
        let start = Place {
            generation: Generation::new(generation.parse().ok()?),
            offset: Offset::new(offset.parse().ok()?),
        };
        let date = date.parse::<jiff::civil::Date>().ok()?.to_string();
        Some(Self { start, date }).filter(|name| name.to_string() == path)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "date={}/{}.parquet", self.date, self.start)
    }
}

/// A day in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Day(u64);

impl Day {
    const MILLIS: u64 = 24 * 60 * 60 * 1000;

    pub fn of(time: Timestamp) -> Self {
        Self(time.as_millis() / Self::MILLIS)
    }

    pub fn date(self) -> String {
        let start = i64::try_from(self.0 * Self::MILLIS).unwrap_or(i64::MAX);
        let start = jiff::Timestamp::from_millisecond(start).unwrap_or(jiff::Timestamp::MAX);
        start.strftime("%Y-%m-%d").to_string()
    }
}
