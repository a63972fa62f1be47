//! A read as the server takes it: from its query to the options of the library.

use axum::{extract::FromRequestParts, http::request::Parts};
use bucketlog::{
    Clock, CursorName, Error, ErrorKind, Filter, Offset, ReadOptions, Result, SequentialStore,
    SystemClock,
};
use bucketlog_formats::{ExportOptions, Flatten, Format};
use bucketlog_types::wire::{ReadRequest, absolute_time};

use super::{
    Calendar, comma_list,
    params::{parse_query, query_pairs},
    time::is_age,
};
use crate::reply::{BEFORE_THE_FIRST, Refusal};

/// Turns a request into a read of the library.
pub trait ToReadOptions {
    /// Which records the store is to give.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for options that contradict each other, a bad time or a bad condition.
    fn read_options(&self) -> Result<ReadOptions>;
}

impl ToReadOptions for ReadRequest {
    fn read_options(&self) -> Result<ReadOptions> {
        let all = ReadOptions::default()
            .follow(self.follows())
            .wait(self.wait == Some(true))
            .descending(self.descends())
            .envelope(self.envelope == Some(true))
            .filter(filter_of(self)?);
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
}

fn filter_of(request: &ReadRequest) -> Result<Filter> {
    let mut conditions = request.conditions.iter().map(String::as_str);
    let filter = conditions.try_fold(Filter::default(), Filter::condition)?;
    match (&request.grep, request.ignore_case == Some(true)) {
        (Some(text), false) => filter.grep(text),
        (Some(text), true) => filter.grep_ignoring_case(text),
        (None, false) => Ok(filter),
        (None, true) => Err(invalid("ignore_case is for grep; give that too")),
    }
}

/// What only a server does with a request.
pub(crate) trait Served: Sized {
    /// Makes its times absolute, so that they mean the same to a server, a second pass and a resumed read.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a time that is not understood.
    fn settle_times(&mut self, calendar: &Calendar) -> Result<()>;

    /// Puts the cursor's offset and generation in place of its name. A read that `resumes` has its
    /// own place, and goes on from there wherever the cursor is by now.
    async fn settle_cursor(
        &mut self,
        stores: &SequentialStore,
        store: &str,
        resumes: bool,
    ) -> Result<()>;

    /// A browser reconnects with its first query, so `last_id` overrules where that starts.
    ///
    /// Where offsets do not tell how much of the limit is used up, it gives the read whose records do.
    fn fit_to_events(&mut self, format: Format, last_id: Option<&str>) -> Result<Option<Self>>;

    fn export_options(&self, format: Format) -> ExportOptions;
}

impl Served for ReadRequest {
    fn settle_times(&mut self, calendar: &Calendar) -> Result<()> {
        for time in self.since.iter_mut().chain(&mut self.until) {
            *time = absolute_time(calendar.parse(time)?);
        }
        Ok(())
    }

    async fn settle_cursor(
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

    fn fit_to_events(&mut self, format: Format, last_id: Option<&str>) -> Result<Option<Self>> {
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

    fn export_options(&self, format: Format) -> ExportOptions {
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
