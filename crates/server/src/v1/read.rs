//! Reading, exporting and following.

use axum::{
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{ACCEPT, CACHE_CONTROL},
    },
    response::{IntoResponse, Response},
};
use bucketlog::{Error, ErrorKind, Offset, ReadOptions};
use bucketlog_formats::{ExportOptions, Flatten, Format};
use futures_util::{FutureExt, StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    app::App,
    reply::{self, Delivery, EVENT_STREAM, Lines, Reading, Refusal},
    request::{InPath, Params, comma_list, header_text},
    wire::header,
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Wanted {
    /// Skips this many records. By default the read starts at the store's first offset.
    offset: Option<u64>,
    /// Starts this many records before the end, in place of `offset`.
    last: Option<u64>,
    /// Gives at most this many records.
    limit: Option<u64>,
    /// Reads only if the store is still in this generation.
    generation: Option<u64>,
    /// Goes on into records that are not yet pushed. Server-sent events do by default.
    follow: Option<bool>,
    /// `jsonl` (the default), `json`, `csv` or `xlsx`.
    format: Option<String>,
    /// Keeps only these fields, in this order: `a,b`.
    fields: Option<String>,
    /// Drops these fields: `a,b`.
    omit: Option<String>,
    /// Gives nested values names such as `a.b.0`: `true` for all, or the fields to flatten.
    flatten: Option<String>,
    /// Separates CSV cells in place of a comma: one ASCII character, or `tab`.
    delimiter: Option<String>,
    /// Begins the text with a byte order mark, which Excel needs to read CSV as UTF-8.
    bom: Option<bool>,
    /// Leaves out a table's row of names.
    skip_header: Option<bool>,
    /// Writes CSV text as it is, even where a spreadsheet would run it as a formula.
    allow_formulas: Option<bool>,
    /// Has a browser save the reply as `STORE.FORMAT`.
    download: Option<bool>,
}

/// Read records
///
/// Streams a range. A read that fails after it began breaks the connection. With
/// `Accept: text/event-stream`, each record is an event whose id is `GENERATION:OFFSET`, and
/// what would be a 503 is a 200 with one `failure` event, so that an `EventSource` comes back.
#[utoipa::path(
    get,
    path = "/v1/stores/{store}/records",
    params(
        InPath,
        Wanted,
        ("Last-Event-ID" = Option<String>, Header, description = "Resumes server-sent events after this id, or after this bare offset."),
    ),
    responses((
        status = 200,
        description = "The records.",
        content(
            (String = "application/jsonl"),
            (Vec<Object> = "application/json"),
            (String = "text/csv"),
            (String = "text/event-stream"),
            ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
        ),
        headers(
            ("Bucketlog-Generation" = u64, description = "The generation that the offsets belong to."),
            ("Bucketlog-Offset" = u64, description = "The offset of the first record."),
            ("Bucketlog-End" = u64, description = "The offset after the last, unless the read follows without a limit."),
            ("Bucketlog-Count" = u64, description = "The store's count when the read began."),
        ),
    ), (
        status = 204,
        description = "Resumed events have nothing left, so the client is not to come back.",
    )),
)]
pub(crate) async fn read(
    reading: Result<Reading, Refusal>,
    path: Result<InPath, Refusal>,
    query: Result<Params<Wanted>, Refusal>,
    headers: HeaderMap,
) -> Response {
    let outcome = async { start(reading?, path?.store, query?.0, &headers).await };
    match outcome.await {
        Err(refusal) if accepts_events(&headers) => reply::refuse_events(refusal),
        outcome => outcome.into_response(),
    }
}

async fn start(
    reading: Reading,
    store: String,
    mut wanted: Wanted,
    headers: &HeaderMap,
) -> Result<Response, Refusal> {
    let source = &reading.source;
    let format = (wanted.format.as_deref()).map_or(Ok(Format::default()), str::parse)?;
    let as_events = accepts_events(headers);
    let mut last_id = None;
    if as_events {
        last_id = header_text(headers, "last-event-id")?.filter(|id| !id.is_empty());
        wanted.fit_to_events(format, last_id)?;
    }
    let export = wanted.export_options(format);
    // Wrong options are refused before anything is downloaded.
    export.clone().plan()?;

    let records = source.records(&store, wanted.read_options()?).await?;
    let (generation, range, count) = (records.generation(), records.range(), records.store_count());
    // An `EventSource` comes back after every end of a reply, but for this status.
    if last_id.is_some() && range.is_empty() {
        return Ok((StatusCode::NO_CONTENT, [(CACHE_CONTROL, "no-store")]).into_response());
    }
    let (mut lines, mut delivery) = (reply::lines(records), Delivery::Resumable);
    if range.start.get() < count {
        lines = reply::started(lines).await?;
    } else if wanted.follows() {
        delivery = Delivery::Waiting;
    }
    if wanted.follows() {
        lines = until_stopping(&source.app, lines);
    }
    let again = source.lines_in(&store, generation, range);
    let pieces = reply::export(source, format, export, delivery, lines, again).await?;
    let mut response = if as_events {
        let events = reply::events(pieces, generation, range.start, source.memory.clone());
        reading.reply(EVENT_STREAM, events)
    } else {
        reading.reply(format.media_type(), pieces)
    };

    let headers = response.headers_mut();
    headers.insert(header::GENERATION, generation.get().into());
    headers.insert(header::OFFSET, range.start.get().into());
    headers.insert(header::COUNT, count.into());
    if range.end != Offset::MAX || !wanted.follows() {
        headers.insert(header::END, range.end.get().into());
    }
    // The store exists, so its name needs no quoting.
    if wanted.download.unwrap_or(format == Format::Xlsx)
        && let Ok(value) =
            HeaderValue::try_from(format!("attachment; filename=\"{store}.{format}\""))
    {
        headers.insert("content-disposition", value);
    }
    Ok(response)
}

fn accepts_events(headers: &HeaderMap) -> bool {
    let values = headers.get_all(ACCEPT).into_iter();
    values
        .flat_map(|value| value.to_str().unwrap_or_default().split([',', ';']))
        .any(|media_type| media_type.trim().eq_ignore_ascii_case(EVENT_STREAM))
}

/// Ends with an error when the server stops, since the follower has not had all that it asked for.
fn until_stopping(app: &App, lines: Lines) -> Lines {
    let mut stopping = app.stopping.child_token().cancelled_owned().boxed();
    let mut lines = Some(lines);
    stream::poll_fn(move |context| {
        if lines.is_some() && stopping.poll_unpin(context).is_ready() {
            lines = None;
            let message = "the server is stopping; resume from the last offset once it is back";
            return Some(Err(Error::new(ErrorKind::Unavailable, message))).into();
        }
        (lines.as_mut()).map_or(None.into(), |lines| lines.poll_next_unpin(context))
    })
    .boxed()
}

impl Wanted {
    fn follows(&self) -> bool {
        self.follow == Some(true)
    }

    /// A browser reconnects with its first query, so `last_id` overrules where that starts.
    fn fit_to_events(&mut self, format: Format, last_id: Option<&str>) -> Result<(), Refusal> {
        if format != Format::JsonLines || self.bom == Some(true) {
            return Err(Refusal::invalid(
                "each server-sent event is one JSON record; leave out format and bom",
            ));
        }
        self.follow.get_or_insert(true);
        let Some(id) = last_id else {
            return Ok(());
        };
        let number = |text: &str| {
            text.parse::<u64>().map_err(|_| {
                Refusal::invalid("Last-Event-ID must be GENERATION:OFFSET, or an offset alone")
            })
        };
        let offset = match id.split_once(':') {
            Some((generation, offset)) => {
                self.generation = Some(number(generation)?);
                offset
            }
            None => id,
        };
        let next = number(offset)?.saturating_add(1);
        if let (Some(start), Some(limit)) = (self.offset, &mut self.limit) {
            *limit = limit.saturating_sub(next.saturating_sub(start));
        }
        (self.offset, self.last) = (Some(next), None);
        Ok(())
    }

    fn read_options(&self) -> Result<ReadOptions, Refusal> {
        let all = ReadOptions::default().follow(self.follows());
        let options = match (self.offset, self.last) {
            (Some(_), Some(_)) => return Err(Refusal::invalid("give offset or last, not both")),
            (Some(offset), None) => all.offset(offset),
            (None, Some(records)) => all.last(records),
            (None, None) => all,
        };
        let options = self.limit.into_iter().fold(options, ReadOptions::limit);
        Ok((self.generation.into_iter()).fold(options, ReadOptions::generation))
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
            .allow_formulas(self.allow_formulas == Some(true));
        self.delimiter
            .iter()
            .fold(options, ExportOptions::delimiter)
    }
}
