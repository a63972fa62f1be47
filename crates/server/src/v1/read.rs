//! Reading, exporting and following.

use std::{sync::Arc, time::Duration};

use axum::{
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{ACCEPT, CACHE_CONTROL},
    },
    response::{IntoResponse, Response},
};
use bucketlog::{Error, ErrorKind, Offset, ReadOptions};
use bucketlog_formats::{Delivery, ExportOptions, Format};
use bucketlog_query::started;
use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use crate::{
    app::App,
    refusal::Refusal,
    reply::{self, AdmittedRead, EVENT_STREAM, Lines, Opened, Places, Source},
    request::{Form, InPath, LAST_EVENT_ID, ReadRequest, header_text},
    wire::header,
};

/// How long a search holds back its status for a first match, which may fail to be exported.
const SEARCH_PATIENCE: Duration = Duration::from_millis(500);
/// The same for a table's first pass, which finds most of what can be wrong with a table.
const FIRST_PASS_PATIENCE: Duration = Duration::from_secs(5);

/// Read records
///
/// Streams a range. A read that fails after it began breaks the connection. With
/// `Accept: text/event-stream`, each record is an event whose id is `GENERATION:OFFSET`, with
/// `context` also `:CONTEXT_TO`. What would be a 503 is a 200 with one `failure` event, so that an `EventSource` comes back.
#[utoipa::path(
    get,
    path = "/v1/stores/{store}/records",
    params(
        InPath,
        ReadOptions,
        Form,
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
    query: Result<ReadRequest, Refusal>,
    headers: HeaderMap,
) -> Response {
    let outcome = async { start(admitted?, path?.store, query?, &headers).await };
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
    let as_events = accepts_events(headers);
    request.check(as_events)?;
    let mut last_id = None;
    if as_events {
        last_id = header_text(headers, &LAST_EVENT_ID)?.filter(|id| !id.is_empty());
    }
    if let Some(id) = last_id {
        let time_rule = source.app.stores.time_rules().await?(&store.parse()?);
        if let Some(passed) = request.resume_after(id, time_rule.as_deref())? {
            let sent = count_matches(source, &store, passed).await?;
            request.read.limit = request.read.limit.map(|limit| limit.saturating_sub(sent));
        }
    }
    let format = request.format()?;
    let options = request.export_options()?;
    let ReadRequest { mut read, form, .. } = request;
    read.envelope |= form.times;

    let records = Opened::new(source, &store, &read).await?;
    let (generation, range, count) = (
        Arc::clone(&records.generation),
        records.range,
        records.count,
    );
    // An `EventSource` comes back after every end of a reply, but for this status.
    let places = Places::new(range, &read);
    if last_id.is_some() && (range.is_empty() || read.is_exhausted_at(places.start)) {
        return Ok((StatusCode::NO_CONTENT, [(CACHE_CONTROL, "no-store")]).into_response());
    }
    let noting = (as_events || form.progress).then(|| places.clone());
    let pieces = export(source, &store, &read, options, records, noting).await?;
    let (searches, memory) = (read.is_search(), source.memory.clone());
    let is_json = matches!(format, Format::JsonLines | Format::Json) && !form.bom;
    let (media_type, pieces) = if as_events {
        (
            EVENT_STREAM,
            reply::events(pieces, Arc::clone(&generation), places, &read, memory),
        )
    } else if form.progress {
        (
            format.media_type(),
            reply::with_progress(pieces, places, &read, form.times, memory),
        )
    } else if searches && is_json {
        (format.media_type(), reply::kept_alive(pieces))
    } else {
        (format.media_type(), pieces)
    };
    admitted.follows = read.follow;
    let mut response = admitted.reply(media_type, pieces);

    let headers = response.headers_mut();
    if let Some(generation) = generation.get() {
        headers.insert(header::GENERATION, generation.get().into());
    }
    headers.insert(header::OFFSET, range.start.get().into());
    headers.insert(header::COUNT, count.into());
    let may_stop_short =
        searches && (read.limit.is_some() || (read.descending && read.last.is_some()));
    if (range.end != Offset::MAX || !read.follow) && !may_stop_short {
        headers.insert(header::END, range.end.get().into());
    }
    offer_download(headers, &form, &store, format);
    Ok(response)
}

/// `name` is spelt like a store's, so it needs no quoting.
pub(super) fn offer_download(headers: &mut HeaderMap, form: &Form, name: &str, format: Format) {
    if form.download.unwrap_or(!format.is_text())
        && let Ok(value) =
            HeaderValue::try_from(format!("attachment; filename=\"{name}.{format}\""))
    {
        headers.insert("content-disposition", value);
    }
}

/// The bytes of `records` in the request's form. It notes the records' offsets in `places`.
async fn export(
    source: &Source,
    store: &str,
    read: &ReadOptions,
    options: ExportOptions,
    records: Opened,
    places: Option<Places>,
) -> Result<Lines, Error> {
    let (range, count) = (records.range, records.count);
    // Only a follower may have no generation yet, and its export has no second pass.
    let again = match records.generation.get() {
        Some(&generation) => read.narrowed_to(generation, range),
        None => read.clone(),
    };
    let note = move |chunk: &_| places.iter().for_each(|places| places.note(chunk));
    let (mut chunks, mut delivery) = (records.chunks.inspect_ok(note).boxed(), Delivery::Resumable);
    if read.follow && read.is_search() {
        // `last` or `since` may leave it nothing to look at, until the next push.
        if range.start.get() < count {
            chunks = reply::begun_within(SEARCH_PATIENCE, started(chunks)).await?;
        }
        delivery = Delivery::Waiting;
    } else if range.start.get() < count {
        chunks = started(chunks).await?;
    } else if read.follow {
        delivery = Delivery::Waiting;
    }
    if read.follow {
        chunks = until_stopping(&source.app, chunks);
    }
    if !read.is_search() {
        return source.export(store, chunks, again, options, delivery).await;
    }
    let patience = patience_for(&options)?;
    let source = source.clone();
    let store = store.to_owned();
    let beginning = async move {
        source
            .export(&store, chunks, again, options, delivery)
            .await
    };
    reply::begun_within(patience, beginning).await
}

/// How long the export of a search holds back its status.
pub(super) fn patience_for(options: &ExportOptions) -> Result<Duration, Error> {
    Ok(if options.clone().plan()?.needs_first_pass() {
        FIRST_PASS_PATIENCE
    } else {
        SEARCH_PATIENCE
    })
}

/// Records that were trimmed away meanwhile cannot be counted, so the limit then counts anew.
async fn count_matches(source: &Source, store: &str, read: ReadOptions) -> Result<u64, Error> {
    let add = async |sum, chunk: bucketlog::Chunk| Ok(sum + chunk.matches());
    match async { source.records(store, read).await?.try_fold(0, add).await }.await {
        Err(trimmed) if trimmed.kind() == ErrorKind::Trimmed => Ok(0),
        count => count,
    }
}

pub(super) fn accepts_events(headers: &HeaderMap) -> bool {
    let values = headers.get_all(ACCEPT).into_iter();
    values
        .flat_map(|value| value.to_str().unwrap_or_default().split([',', ';']))
        .any(|media_type| media_type.trim().eq_ignore_ascii_case(EVENT_STREAM))
}

/// Ends with an error when the server stops, since the follower has not had all that it asked for.
pub(super) fn until_stopping<T: 'static>(
    app: &App,
    chunks: BoxStream<'static, Result<T, Error>>,
) -> BoxStream<'static, Result<T, Error>> {
    let mut stopping = app.stopping.child_token().cancelled_owned().boxed();
    let mut chunks = Some(chunks);
    stream::poll_fn(move |context| {
        if chunks.is_some() && stopping.poll_unpin(context).is_ready() {
            chunks = None;
            let message = "the server is stopping; resume from the last offset once it is back";
            return Some(Err(Error::new(ErrorKind::Unavailable, message))).into();
        }
        chunks
            .as_mut()
            .map_or(None.into(), |chunks| chunks.poll_next_unpin(context))
    })
    .boxed()
}
