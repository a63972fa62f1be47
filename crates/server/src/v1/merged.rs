//! Reading several stores, merged by push time.

use std::future::ready;

use axum::{
    extract::Request,
    http::{StatusCode, header::CACHE_CONTROL, request::Parts},
    response::{IntoResponse, Response},
};
use bucketlog_formats::{Delivery, Export, Format};
use bucketlog_query::{MergedStream, Position, Step, started};
use futures_util::{StreamExt, TryStreamExt};
use utoipa::IntoParams;

use super::read::{accepts_events, offer_download, patience_for, until_stopping};
use crate::{
    access::Caller,
    refusal::Refusal,
    reply::{self, AdmittedRead, EVENT_STREAM, MergedFraming, Unsent},
    request::{Form, LAST_EVENT_ID, Query, ReadRequest, header_text, json_body},
};

/// Enough for the place of every store that a read may cover, with the longest names.
const MAX_POSITION_BYTES: usize = 4 << 20;

/// The parameter that says which stores a request is about.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its description is used")]
pub(crate) struct Stores {
    /// Names and patterns with `*`, such as `app-*,audit`. A pattern covers only what the token may read.
    stores: String,
}

/// Read several stores
///
/// Streams the records of up to 10,000 stores, merged by push time. Envelopes have `store`, and
/// tables `_store`. A follower picks up new stores that match. With `Accept: text/event-stream`, it
/// reads up to 64 stores, and each event's id holds a place in each of them.
#[utoipa::path(
    get,
    path = "/v1/records",
    params(
        Stores,
        bucketlog::ReadOptions,
        Form,
        ("Last-Event-ID" = Option<String>, Header, description = "Resumes server-sent events after this id."),
    ),
    responses(
        (status = 200, description = "The records, in any format that one store has.", content(
            (String = "application/jsonl"),
            (String = "text/event-stream"),
        )),
        (status = 204, description = "Resumed events have nothing left, so the client is not to come back."),
    ),
)]
pub(crate) async fn read(
    admitted: Result<AdmittedRead, Refusal>,
    caller: Caller,
    head: Parts,
) -> Response {
    match async { start(admitted?, &caller, &head, None).await }.await {
        Err(refusal) if accepts_events(&head.headers) => reply::refuse_events(refusal),
        outcome => outcome.into_response(),
    }
}

/// Resume a read of several stores
///
/// Takes the query of the first request, and as its body the position that the replies with
/// `progress=true` have told since.
#[utoipa::path(
    post,
    path = "/v1/records",
    params(Stores, bucketlog::ReadOptions, Form),
    request_body(content = Object, description = "The position."),
    responses((status = 200, description = "The records that are left.", content((String = "application/jsonl")))),
)]
pub(crate) async fn resume(
    admitted: AdmittedRead,
    caller: Caller,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let position = json_body(
        &admitted.source.app,
        &caller,
        &head.headers,
        body,
        "a position",
        MAX_POSITION_BYTES,
    )
    .await?;
    start(admitted, &caller, &head, Some(position)).await
}

async fn start(
    mut admitted: AdmittedRead,
    caller: &Caller,
    head: &Parts,
    mut position: Option<Position>,
) -> Result<Response, Refusal> {
    let mut query = Query::of(head);
    let mut set = caller.within_its_stores(query.take_stores()?)?;
    let mut request = ReadRequest::take_from(&mut query)?;
    let as_events = accepts_events(&head.headers);
    request.check(as_events)?;
    if as_events
        && let Some(id) = header_text(&head.headers, &LAST_EVENT_ID)?.filter(|id| !id.is_empty())
    {
        let resumed: &Position = position.insert(id.parse()?);
        if resumed.limit == Some(0) {
            return Ok((StatusCode::NO_CONTENT, [(CACHE_CONTROL, "no-store")]).into_response());
        }
        let time_rule = admitted.source.app.stores.time_rules().await?;
        request.forget_age(resumed.places.keys().find_map(time_rule).as_deref());
        if request.read.follow {
            // An `EventSource` comes back after any reply that has begun, and only a refusal stops it.
            let anew = bucketlog::ReadOptions::default().follow(true).wait(true);
            let all = admitted.source.app.reader().read_stores(set.clone(), anew);
            MergedFraming::check_event_id(all.await?.position())?;
        }
    }
    set.resume_at = position;
    let (format, options) = (
        request.format()?,
        request.export_options()?.of_several_stores(),
    );
    let ReadRequest { read, form, .. } = request;
    let source = admitted.source.clone();
    let read = read.within(source.memory.clone());

    let records = source
        .app
        .reader()
        .read_stores(set.clone(), read.clone())
        .await?;
    let (position, unsent) = (records.position().clone(), Unsent::default());
    let mut steps = records.into_steps();
    let mut framing = None;
    if as_events || form.progress {
        framing = Some(MergedFraming::new(
            &read,
            position.clone(),
            as_events,
            unsent.clone(),
        )?);
        steps = steps.inspect_ok(move |step| unsent.note(step)).boxed();
    }
    if read.follow {
        steps = until_stopping(&source.app, steps);
    }
    let chunks = steps.try_filter_map(|step| {
        ready(Ok(match step {
            Step::Records(chunk) => Some(chunk),
            Step::Place(..) => None,
        }))
    });
    admitted.follows = read.follow;
    let (patience, memory) = (patience_for(&options)?, source.memory.clone());
    let beginning = async move {
        let again = async {
            let same = source
                .app
                .reader()
                .read_stores(set.resume_at(position), read.clone());
            same.await.map(MergedStream::into_chunks)
        };
        let (chunks, delivery) = match read.follow {
            true => (chunks.boxed(), Delivery::Waiting),
            false => (started(chunks.boxed()).await?, Delivery::Resumable),
        };
        let export = Export::new(chunks, again, options)?;
        let export = export.within(source.queues.exports.clone(), source.memory.clone());
        export.stream(delivery).await
    };
    let pieces = reply::begun_within(patience, beginning).await?;
    let is_json = matches!(format, Format::JsonLines | Format::Json) && !form.bom;
    let pieces = match framing {
        Some(framing) => framing.frame(pieces, memory),
        None if is_json => reply::kept_alive(pieces),
        None => pieces,
    };
    let media_type = if as_events {
        EVENT_STREAM
    } else {
        format.media_type()
    };
    let mut response = admitted.reply(media_type, pieces);
    offer_download(response.headers_mut(), &form, "records", format);
    Ok(response)
}
