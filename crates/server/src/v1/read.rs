//! Reading, exporting and following.

use std::{sync::Arc, time::Duration};

use axum::{
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{ACCEPT, CACHE_CONTROL},
    },
    response::{IntoResponse, Response},
};
use bucketlog::{Clock, Error, ErrorKind, Offset, SystemClock};
use bucketlog_formats::Format;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::{
    app::App,
    reply::{self, AdmittedRead, Delivery, EVENT_STREAM, Lines, Opened, Places, Refusal, Source},
    request::{Calendar, InPath, ReadParams, ReadRequest, Served, header_text},
    wire::header,
};

/// How long a search holds back its status for a first match, which may fail to be exported.
const SEARCH_PATIENCE: Duration = Duration::from_millis(500);
/// The same for a table's first pass, which finds most of what can be wrong with a table.
const FIRST_PASS_PATIENCE: Duration = Duration::from_secs(5);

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
        ReadRequest,
        ("Last-Event-ID" = Option<String>, Header, description = "Resumes server-sent events after this id, or after this bare offset."),
        ("Accept-Encoding" = Option<String>, Header, description = "`zstd` or `gzip` compresses any format but XLSX and Parquet, and delays no record."),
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
            ("application/vnd.apache.parquet"),
        ),
        headers(
            ("Bucketlog-Generation" = u64, description = "The generation that the offsets belong to, unless the read waits for its store."),
            ("Bucketlog-Offset" = u64, description = "The offset of the oldest record, or of the oldest that a search looks at."),
            ("Bucketlog-End" = u64, description = "The offset after the newest, unless the read follows an open store without a limit, or is a search that a limit may end."),
            ("Bucketlog-Count" = u64, description = "The store's count when the read began."),
        ),
    ), (
        status = 204,
        description = "Resumed events have nothing left, so the client is not to come back.",
    )),
)]
pub(crate) async fn read(
    admitted: Result<AdmittedRead, Refusal>,
    path: Result<InPath, Refusal>,
    query: Result<ReadParams, Refusal>,
    headers: HeaderMap,
) -> Response {
    let outcome = async { start(admitted?, path?.store, query?.0, &headers).await };
    match outcome.await {
        Err(refusal) if accepts_events(&headers) => reply::refuse_events(refusal),
        outcome => outcome.into_response(),
    }
}

async fn start(
    mut admitted: AdmittedRead,
    store: String,
    mut request: ReadRequest,
    headers: &HeaderMap,
) -> Result<Response, Refusal> {
    let source = &admitted.source;
    let format = (request.format.as_deref()).map_or(Ok(Format::default()), str::parse)?;
    let as_events = accepts_events(headers);
    let mut last_id = None;
    if as_events {
        last_id = header_text(headers, "last-event-id")?.filter(|id| !id.is_empty());
    }
    (request.settle_cursor(&source.app.store, &store, last_id.is_some())).await?;
    if as_events && let Some(passed) = request.fit_to_events(format, last_id)? {
        let sent = count_records(source, &store, &passed).await?;
        request.limit = request.limit.map(|limit| limit.saturating_sub(sent));
    }
    let with_progress = request.progress == Some(true);
    if with_progress && (format != Format::JsonLines || request.bom == Some(true)) {
        return Err(Refusal::invalid(
            "progress is told in JSON Lines; leave out format and bom",
        ));
    }
    request.settle_times(&Calendar::utc(SystemClock.now()))?;
    // Wrong options are refused before anything is downloaded.
    request.export_options(format).plan()?;

    let records = Opened::new(source, &store, &request).await?;
    let (generation, range, count) = (
        Arc::clone(&records.generation),
        records.range,
        records.count,
    );
    // An `EventSource` comes back after every end of a reply, but for this status.
    if last_id.is_some() && (range.is_empty() || request.limit == Some(0)) {
        return Ok((StatusCode::NO_CONTENT, [(CACHE_CONTROL, "no-store")]).into_response());
    }
    let places = Places::new(range, request.descends());
    let noting = (as_events || with_progress).then(|| places.clone());
    let pieces = export(source, &store, &request, format, records, noting).await?;
    let (searches, memory) = (request.searches(), source.memory.clone());
    let is_json = matches!(format, Format::JsonLines | Format::Json) && request.bom != Some(true);
    let (media_type, pieces) = if as_events {
        (
            EVENT_STREAM,
            reply::events(pieces, Arc::clone(&generation), places, &request, memory),
        )
    } else if with_progress {
        (
            format.media_type(),
            reply::with_progress(pieces, places, searches, memory),
        )
    } else if searches && is_json {
        (format.media_type(), reply::kept_alive(pieces))
    } else {
        (format.media_type(), pieces)
    };
    admitted.follows = request.follows();
    let mut response = admitted.reply(media_type, pieces);

    let headers = response.headers_mut();
    if let Some(generation) = generation.get() {
        headers.insert(header::GENERATION, generation.get().into());
    }
    headers.insert(header::OFFSET, range.start.get().into());
    headers.insert(header::COUNT, count.into());
    let may_stop_short =
        searches && (request.limit.is_some() || (request.descends() && request.last.is_some()));
    if (range.end != Offset::MAX || !request.follows()) && !may_stop_short {
        headers.insert(header::END, range.end.get().into());
    }
    // The name is a store's, so it needs no quoting.
    if request.download.unwrap_or(!format.is_text())
        && let Ok(value) =
            HeaderValue::try_from(format!("attachment; filename=\"{store}.{format}\""))
    {
        headers.insert("content-disposition", value);
    }
    Ok(response)
}

/// The bytes of `records` in the request's form. It notes the records' offsets in `places`.
async fn export(
    source: &Source,
    store: &str,
    request: &ReadRequest,
    format: Format,
    records: Opened,
    places: Option<Places>,
) -> Result<Lines, Error> {
    let (range, count) = (records.range, records.count);
    // Only a follower may have no generation yet, and its export has no second pass.
    let mut again = match records.generation.get() {
        Some(&generation) => source.lines(store, request.narrowed_to(generation, range)),
        None => stream::empty().boxed(),
    };
    let note = move |chunk: &_| places.iter().for_each(|places| places.note(chunk));
    let (mut chunks, mut delivery) = (records.chunks.inspect_ok(note).boxed(), Delivery::Resumable);
    if request.follows() && request.searches() {
        // `last` or `since` may leave it nothing to look at, until the next push.
        if range.start.get() < count {
            chunks = reply::begun_within(SEARCH_PATIENCE, reply::started(chunks)).await?;
        }
        delivery = Delivery::Waiting;
    } else if range.start.get() < count {
        chunks = reply::started(chunks).await?;
    } else if request.follows() {
        delivery = Delivery::Waiting;
    }
    let mut lines = reply::lines(chunks);
    if request.follows() {
        lines = until_stopping(&source.app, lines);
    }
    let mut options = request.export_options(format);
    if request.envelope == Some(true) {
        lines = reply::rewritten(source, &options, lines)?;
        again = reply::rewritten(source, &options, again)?;
        options = options.for_envelopes();
    }
    if !request.searches() {
        return reply::export(source, format, options, delivery, lines, again).await;
    }
    let patience = if options.clone().plan()?.needs_first_pass() {
        FIRST_PASS_PATIENCE
    } else {
        SEARCH_PATIENCE
    };
    let source = source.clone();
    let beginning =
        async move { reply::export(&source, format, options, delivery, lines, again).await };
    reply::begun_within(patience, beginning).await
}

/// Records that were trimmed away meanwhile cannot be counted, so the limit then counts anew.
async fn count_records(source: &Source, store: &str, request: &ReadRequest) -> Result<u64, Error> {
    let add = async |sum, chunk: bucketlog::Chunk| Ok(sum + chunk.records().count() as u64);
    match async { source.records(store, request).await?.try_fold(0, add).await }.await {
        Err(trimmed) if trimmed.kind() == ErrorKind::Trimmed => Ok(0),
        count => count,
    }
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
