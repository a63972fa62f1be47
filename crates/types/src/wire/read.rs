//! The one description of a read. The server parses it from a query. A client or the command builds
//! it, and sends it to a server or reads by it itself.

use serde::{Deserialize, Serialize};

use super::Problem;
use crate::{Generation, Offset, OffsetRange};

/// Which records to read, and in what form.
///
/// The command shapes records itself, so it leaves out the fields from `format` on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams))]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", into_params(parameter_in = Query))]
#[allow(
    clippy::exhaustive_structs,
    reason = "the command builds it, and depends on this exact version"
)]
pub struct ReadRequest {
    /// Skips this many records. By default the read starts at the store's first offset.
    pub offset: Option<u64>,
    /// Starts this many records before the end, in place of `offset`. A search counts its matches.
    pub last: Option<u64>,
    /// Starts at this cursor, in place of `offset`, and does not move it. A new one stands at the
    /// first offset.
    pub cursor: Option<String>,
    /// Has `last` count back from this offset, and not from the end.
    pub last_before: Option<u64>,
    /// Gives only the records below this offset.
    pub before: Option<u64>,
    /// Gives the records pushed at this time or later: RFC 3339, `2026-12-25` or `2026-12-25 14:02`
    /// in UTC, an age such as `15m`, or milliseconds since 1970.
    pub since: Option<String>,
    /// Gives the records pushed before this time.
    pub until: Option<String>,
    /// `PATH OP VALUE`, such as `user.id=42`, where OP is one of `= != < <= > >= ~`. It may be
    /// repeated, up to 16 times of 1,024 bytes, and all must hold.
    #[serde(rename = "where", default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<String>,
    /// Gives the records in which some string value, at any depth, contains this text.
    pub grep: Option<String>,
    /// Has `grep` ignore case.
    pub ignore_case: Option<bool>,
    /// Gives the newest record first.
    pub desc: Option<bool>,
    /// Gives `{"offset":7,"time":"…","record":{…}}`, or in a table the columns `_offset` and `_time`.
    pub envelope: Option<bool>,
    /// Adds lines to JSON Lines that are no objects: a number is the offset to resume at, and the
    /// last line, an array, tells how the read ended.
    pub progress: Option<bool>,
    /// Gives at most this many records.
    pub limit: Option<u64>,
    /// Reads only if the store is still in this generation.
    pub generation: Option<u64>,
    /// Goes on into records that are not yet pushed, until the store is closed. Server-sent events do
    /// by default.
    pub follow: Option<bool>,
    /// Has a follower wait for a store that does not exist yet, unless it names a generation or
    /// resumes. A reply that waits has no `Bucketlog-Generation`, and `last` leaves out nothing.
    pub wait: Option<bool>,
    /// `jsonl` (the default), `json`, `csv`, `xlsx` or `parquet`.
    pub format: Option<String>,
    /// Keeps only these fields, in this order: `a,b`.
    pub fields: Option<String>,
    /// Drops these fields: `a,b`.
    pub omit: Option<String>,
    /// Gives nested values names such as `a.b.0`: `true` for all, or the fields to flatten.
    pub flatten: Option<String>,
    /// Separates CSV cells in place of a comma: one ASCII character, or `tab`.
    pub delimiter: Option<String>,
    /// Begins the text with a byte order mark, which Excel needs to read CSV as UTF-8.
    pub bom: Option<bool>,
    /// Leaves out a table's row of names.
    pub skip_header: Option<bool>,
    /// Writes CSV text as it is, even where a spreadsheet would run it as a formula.
    pub allow_formulas: Option<bool>,
    /// Cuts a text that is too long for an XLSX cell, where the export would fail.
    pub cut_cells: Option<bool>,
    /// Has a browser save the reply as `STORE.FORMAT`.
    pub download: Option<bool>,
}

impl ReadRequest {
    /// The same request for exactly these records, or else an error. A second pass and a resumed
    /// read use it, and so keep every other option.
    #[must_use]
    pub fn narrowed_to(&self, generation: Generation, range: OffsetRange) -> Self {
        let mut narrowed = self.clone();
        narrowed.generation = Some(generation.get());
        if self.descends() || self.searches() {
            narrowed.before = (range.end != Offset::MAX).then_some(range.end.get());
            if !self.descends() && self.last.is_none() {
                narrowed.offset = Some(range.start.get());
            }
        } else {
            (narrowed.offset, narrowed.limit) = (Some(range.start.get()), Some(range.count()));
            (narrowed.last, narrowed.last_before) = (None, None);
        }
        narrowed
    }

    /// Has it go on from `next`, where the read stands after `records` more.
    pub fn advance(&mut self, next: Offset, records: u64) {
        let last = self.last.take();
        self.last_before = None;
        if self.descends() {
            self.before = Some(next.get());
            self.limit = self.limit.into_iter().chain(last).min();
        } else {
            self.offset = Some(next.get());
        }
        self.limit = self.limit.map(|limit| limit.saturating_sub(records));
    }

    /// Whether it may leave out records, so that its offsets cannot be told by counting.
    pub fn searches(&self) -> bool {
        let texts = [&self.since, &self.until, &self.grep];
        !self.conditions.is_empty() || texts.iter().any(|text| text.is_some())
    }

    /// Whether it gives the newest record first.
    pub fn descends(&self) -> bool {
        self.desc == Some(true)
    }

    /// Whether it goes on into records that are not yet pushed.
    pub fn follows(&self) -> bool {
        self.follow == Some(true)
    }

    /// Whether it waits for a store that does not exist. One whose generation is known has been deleted.
    pub fn waits(&self) -> bool {
        self.wait == Some(true) && self.generation.is_none()
    }
}

/// The last line of a read with `progress=true`. It stands alone in an array, so that it is not taken for a record.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(clippy::exhaustive_enums, reason = "a client must act on every one")]
pub enum Ending {
    /// The read is complete.
    End {},
    /// The read has failed.
    Error(Box<Problem>),
}
