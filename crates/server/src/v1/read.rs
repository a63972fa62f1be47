//! Reading, exporting and following.

use axum::{
    http::{
        HeaderMap, HeaderValue, StatusCode,
        header::{ACCEPT, CACHE_CONTROL},
    },
    response::{IntoResponse, Response},
};
use bucketlog::{Error, ErrorKind, Offset};
use bucketlog_formats::Format;
use futures_util::{FutureExt, StreamExt, stream};

use crate::{
    app::App,
    reply::{self, AdmittedRead, Delivery, EVENT_STREAM, Lines, Refusal},
    request::{InPath, Params, ReadRequest, header_text},
    wire::header,
};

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
        ("Accept-Encoding" = Option<String>, Header, description = "`zstd` or `gzip` compresses any format but XLSX, and delays no record."),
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
    admitted: Result<AdmittedRead, Refusal>,
    path: Result<InPath, Refusal>,
    query: Result<Params<ReadRequest>, Refusal>,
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
        request.fit_to_events(format, last_id)?;
    }
    let export = request.export_options(format);
    // Wrong options are refused before anything is downloaded.
    export.clone().plan()?;

    let records = source.records(&store, &request).await?;
    let (generation, range, count) = (records.generation(), records.range(), records.store_count());
    // An `EventSource` comes back after every end of a reply, but for this status.
    if last_id.is_some() && range.is_empty() {
        return Ok((StatusCode::NO_CONTENT, [(CACHE_CONTROL, "no-store")]).into_response());
    }
    let (mut lines, mut delivery) = (reply::lines(records), Delivery::Resumable);
    if range.start.get() < count {
        lines = reply::started(lines).await?;
    } else if request.follows() {
        delivery = Delivery::Waiting;
    }
    if request.follows() {
        lines = until_stopping(&source.app, lines);
    }
    let again = source.lines(&store, request.narrowed_to(generation, range));
    let pieces = reply::export(source, format, export, delivery, lines, again).await?;
    admitted.follows = request.follows();
    let mut response = if as_events {
        let events = reply::events(pieces, generation, range.start, source.memory.clone());
        admitted.reply(EVENT_STREAM, events)
    } else {
        admitted.reply(format.media_type(), pieces)
    };

    let headers = response.headers_mut();
    headers.insert(header::GENERATION, generation.get().into());
    headers.insert(header::OFFSET, range.start.get().into());
    headers.insert(header::COUNT, count.into());
    if range.end != Offset::MAX || !request.follows() {
        headers.insert(header::END, range.end.get().into());
    }
    // The store exists, so its name needs no quoting.
    if request.download.unwrap_or(format == Format::Xlsx)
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
