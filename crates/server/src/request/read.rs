//! The one description of a read. The server parses it from a query. The command builds it from its
//! flags, and sends it to a server or reads by it itself.

use axum::{extract::FromRequestParts, http::request::Parts};
use bucketlog::{
    Clock, CursorName, Error, ErrorKind, Filter, Generation, Offset, OffsetRange, ReadOptions,
    Result, SequentialStore, SystemClock,
};
use bucketlog_formats::{ExportOptions, Flatten, Format};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{
    Calendar, absolute_time, comma_list,
    params::{parse_query, query_pairs},
    time::is_age,
};
use crate::reply::{BEFORE_THE_FIRST, Refusal};

/// Which records to read, and in what form.
///
/// The command shapes records itself, so it leaves out the fields from `format` on.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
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

    /// Makes its times absolute, so that they mean the same to a server, a second pass and a resumed read.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a time that is not understood.
    pub fn settle_times(&mut self, calendar: &Calendar) -> Result<()> {
        for time in self.since.iter_mut().chain(&mut self.until) {
            *time = absolute_time(calendar.parse(time)?);
        }
        Ok(())
    }

    /// Puts the cursor's offset and generation in place of its name. A read that `resumes` has its
    /// own place, and goes on from there wherever the cursor is by now.
    pub(crate) async fn settle_cursor(
        &mut self,
        stores: &SequentialStore,
        store: &str,
        resumes: bool,
    ) -> Result<()> {
        let Some(name) = self.cursor.take() else {
            return Ok(());
        };
        if self.offset.is_some() || self.last.is_some() || self.descends() {
            return Err(invalid(
                "a cursor is where a read starts, going forwards; leave out offset, last and desc",
            ));
        }
        if self.until.is_some() {
            return Err(invalid(
                "with until, a cursor would be moved past the newer records for good; leave it out",
            ));
        }
        if resumes {
            return Ok(());
        }
        let found = match stores.cursors(store).await {
            Err(missing) if missing.kind() == ErrorKind::NotFound && self.waits() => {
                return name.parse::<CursorName>().map(drop);
            }
            found => found?,
        };
        self.offset = found.start_of(&name)?.map(Offset::get);
        self.generation.get_or_insert(found.generation.get());
        Ok(())
    }

    /// Its names and values in a query.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a value that a query cannot hold.
    pub fn query_pairs(&self) -> Result<Vec<(String, String)>> {
        // The serialiser knows no lists.
        let mut others = self.clone();
        let conditions = std::mem::take(&mut others.conditions).into_iter();
        let query = serde_urlencoded::to_string(others)
            .map_err(|cause| invalid(format!("the read cannot be sent: {cause}")))?;
        let others = form_urlencoded::parse(query.as_bytes()).into_owned();
        Ok((others.chain(conditions.map(|condition| ("where".to_owned(), condition)))).collect())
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

    /// A browser reconnects with its first query, so `last_id` overrules where that starts.
    ///
    /// Where offsets do not tell how much of the limit is used up, it gives the read whose records do.
    pub(crate) fn fit_to_events(
        &mut self,
        format: Format,
        last_id: Option<&str>,
    ) -> Result<Option<Self>> {
        if format != Format::JsonLines || self.bom == Some(true) || self.progress == Some(true) {
            return Err(invalid(
                "each server-sent event is one JSON record; leave out format, bom and progress",
            ));
        }
        self.follow.get_or_insert(self.desc != Some(true));
        let Some(id) = last_id else {
            return Ok(None);
        };
        let number = |text: &str| {
            text.parse::<u64>()
                .map_err(|_| invalid("Last-Event-ID must be GENERATION:OFFSET, or an offset alone"))
        };
        let offset = match id.split_once(':') {
            Some((generation, offset)) => {
                self.generation = Some(number(generation)?);
                offset
            }
            None => id,
        };
        self.wait = None;
        if offset == BEFORE_THE_FIRST && !self.descends() {
            self.advance(Offset::ZERO, 0);
            return Ok(None);
        }
        let offset = number(offset)?;
        if self.descends() {
            let is_counted = self.before.is_some() && self.limit.or(self.last).is_some();
            let before = self.before;
            self.advance(Offset::new(offset), 0);
            return Ok(is_counted.then(|| Self {
                offset: Some(offset),
                before,
                ..self.clone()
            }));
        }
        let next = offset.saturating_add(1);
        let (start, searches) = (
            self.offset.filter(|_| self.limit.is_some()),
            self.searches(),
        );
        let passed = (start.is_some() && searches).then(|| Self {
            before: Some(next),
            follow: None,
            ..self.clone()
        });
        let sent = start
            .filter(|_| !searches)
            .map_or(0, |start| next.saturating_sub(start));
        self.advance(Offset::new(next), sent);
        // By now an age names a later time, and would leave out records that are still due.
        self.since.take_if(|since| is_age(since));
        Ok(passed)
    }

    /// Which records the store is to give.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for options that contradict each other, a bad time or a bad condition.
    pub fn read_options(&self) -> Result<ReadOptions> {
        let all = ReadOptions::default()
            .follow(self.follows())
            .wait(self.wait == Some(true))
            .descending(self.descends())
            .envelope(self.envelope == Some(true))
            .filter(self.filter()?);
        let mut options = match (self.offset, self.last, self.last_before) {
            (Some(_), Some(_), _) => return Err(invalid("give offset or last, not both")),
            (_, None, Some(_)) => return Err(invalid("last_before is for last; give that too")),
            (Some(offset), None, None) => all.offset(offset),
            (None, Some(records), before) => all.last_before(records, before.unwrap_or(u64::MAX)),
            (None, None, None) => all,
        };
        let calendar = Calendar::utc(SystemClock.now());
        if let Some(time) = &self.since {
            options = options.since(calendar.parse(time)?);
        }
        if let Some(time) = &self.until {
            options = options.until(calendar.parse(time)?);
        }
        let options = self.before.into_iter().fold(options, ReadOptions::before);
        let options = self.limit.into_iter().fold(options, ReadOptions::limit);
        Ok((self.generation.into_iter()).fold(options, ReadOptions::generation))
    }

    fn filter(&self) -> Result<Filter> {
        let mut conditions = self.conditions.iter().map(String::as_str);
        let filter = conditions.try_fold(Filter::default(), Filter::condition)?;
        match (&self.grep, self.ignore_case == Some(true)) {
            (Some(text), false) => filter.grep(text),
            (Some(text), true) => filter.grep_ignoring_case(text),
            (None, false) => Ok(filter),
            (None, true) => Err(invalid("ignore_case is for grep; give that too")),
        }
    }

    pub(crate) fn export_options(&self, format: Format) -> ExportOptions {
        let flatten = match self.flatten.as_deref() {
            None | Some("false") => Flatten::Nothing,
            Some("" | "true") => Flatten::All,
            names => Flatten::Fields(comma_list(names).map(str::to_owned).collect()),
        };
        let options = ExportOptions::new(format)
            .follow(self.follows())
            .fields(comma_list(self.fields.as_deref()))
            .omit(comma_list(self.omit.as_deref()))
            .flatten(flatten)
            .bom(self.bom == Some(true))
            .skip_header(self.skip_header == Some(true))
            .cut_cells(self.cut_cells == Some(true))
            .allow_formulas(self.allow_formulas == Some(true));
        self.delimiter
            .iter()
            .fold(options, ExportOptions::delimiter)
    }
}

/// Like [`Params`](super::Params), but `where` may be repeated.
pub(crate) struct ReadParams(pub ReadRequest);

impl<S: Sync> FromRequestParts<S> for ReadParams {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let (mut conditions, mut others) = (Vec::new(), Vec::new());
        for pair in query_pairs(parts) {
            match form_urlencoded::parse(pair.as_bytes()).next() {
                Some((name, condition)) if name == "where" => {
                    conditions.push(condition.into_owned())
                }
                _ => others.push(pair),
            }
        }
        Ok(Self(ReadRequest {
            conditions,
            ..parse_query(others)?
        }))
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
