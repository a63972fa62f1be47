//! Pushing.

use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderName, Method, header::ORIGIN, request::Parts},
};
use bucketlog::PushOptions;
use bucketlog_formats::ReadOptions;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::{
    access::{Action, Caller, Need},
    app::{App, Shared},
    refusal::Refusal,
    request::{self, InPath, Params, header_text, reading},
    wire::{
        Pushed,
        header::{PRODUCER_ID, PRODUCER_SEQ},
    },
};

pub(crate) const NEED: Need = Need::Store(Action::Append);

#[derive(Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct PushParams {
    /// Stores the records only if the store's count is this.
    expect_offset: Option<u64>,
    /// Stores the records only if the store exists, in this generation.
    generation: Option<u64>,
    /// Goes on past bad lines: `skip` leaves them out, and `keep` stores each as
    /// `{"_invalid":"its text","_error":"the cause"}`. By default one refuses the whole body.
    #[param(inline)]
    invalid: Option<Invalid>,
    /// Makes the record `{"line":"…"}` of each line of text.
    lines: Option<bool>,
    /// Takes the records from the array in this field of each object, as in `{"Records":[…]}`.
    unwind: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Invalid {
    Skip,
    Keep,
}

impl PushParams {
    /// How to read the body, unless it is plain JSON that must be good throughout.
    fn read_options(&self) -> Result<Option<ReadOptions>, Refusal> {
        let is_text = self.lines == Some(true);
        let options = ReadOptions::new()
            .skip_invalid(self.invalid == Some(Invalid::Skip))
            .keep_invalid(self.invalid == Some(Invalid::Keep))
            .text_lines(is_text);
        match &self.unwind {
            Some(_) if is_text => Err(Refusal::invalid(
                "lines of text have no field to unwind; leave out lines or unwind",
            )),
            Some(field) => Ok(Some(options.unwind(field))),
            None => Ok((is_text || self.invalid.is_some()).then_some(options)),
        }
    }
}

/// Append records
///
/// All or nothing, and answered once they are synced. The first push creates the store.
#[utoipa::path(
    post,
    path = "/v1/stores/{store}/records",
    params(
        InPath,
        PushParams,
        ("Producer-Id" = Option<String>, Header, description = "Makes the push safe to repeat: 1 to 128 visible ASCII characters."),
        ("Producer-Seq" = Option<u64>, Header, description = "Counts this producer's pushes to the store, from 0."),
    ),
    request_body(
        description = "An object, an array of objects or JSON Lines, whatever the Content-Type. Content-Encoding may be gzip, zstd, br or deflate.",
        content((Vec<Object> = "application/json"), (String = "application/jsonl")),
    ),
    responses((status = 200, description = "The records are synced.", body = Pushed)),
)]
pub(crate) async fn push(
    State(app): Shared,
    caller: Caller,
    InPath { store }: InPath,
    request: Request,
) -> Result<Json<Pushed>, Refusal> {
    let (head, body) = request.into_parts();
    push_to(&app, &caller, &store, &head, body).await
}

/// The store that a request pushes to, unless it is no push, its path needs decoding, or its reply
/// the headers of CORS. A server of our own then calls [`unrouted`].
pub(crate) fn store_of(head: &Parts) -> Option<&str> {
    let store = (head.uri.path().strip_prefix("/v1/stores/")?).strip_suffix("/records")?;
    let is_plain = !store.is_empty() && !store.contains(['/', '%']);
    (head.method == Method::POST && is_plain && !head.headers.contains_key(ORIGIN)).then_some(store)
}

/// A push that skips the router, but not the gate.
pub(crate) async fn unrouted(
    app: &App,
    store: &str,
    head: &Parts,
    body: Body,
) -> Result<Json<Pushed>, Refusal> {
    let caller = app.gate.admit(head, NEED, Some(store))?;
    push_to(app, &caller, store, head, body).await
}

async fn push_to(
    app: &App,
    caller: &Caller,
    store: &str,
    head: &Parts,
    body: Body,
) -> Result<Json<Pushed>, Refusal> {
    let params = match head.uri.query() {
        Some(_) => Params::of(head)?.0,
        None => PushParams::default(),
    };
    let mut options = producer(&head.headers)?;
    if let Some(offset) = params.expect_offset {
        options = options.expect_offset(offset);
    }
    if let Some(generation) = params.generation {
        options = options.generation(generation);
    }
    let outcome = match params.read_options()? {
        None => (request::push(app, caller, store, options, &head.headers, body).await)
            .map(|pushed| (pushed, 0)),
        Some(how) => {
            let read = move |body: &[u8], limits: &mut _| reading::with_options(body, how, limits);
            // Boxed, so that the future of every push need not have room for it.
            let push =
                request::push_converted(app, caller, store, options, &head.headers, body, read);
            (Box::pin(push).await).map(|(pushed, tally)| (pushed, tally.invalid_lines))
        }
    };
    let (mut pushed, invalid_lines) = outcome.map_err(|refusal| caller.may_hear(refusal))?;
    pushed.invalid_lines = params.invalid.map(|_| invalid_lines);
    Ok(Json(pushed))
}

fn producer(headers: &HeaderMap) -> Result<PushOptions, Refusal> {
    static ID: HeaderName = HeaderName::from_static(PRODUCER_ID);
    static SEQ: HeaderName = HeaderName::from_static(PRODUCER_SEQ);
    let seq = header_text(headers, &SEQ)?.map(str::parse);
    match (header_text(headers, &ID)?, seq) {
        (None, None) => Ok(PushOptions::default()),
        (Some(id), Some(Ok(seq))) => Ok(PushOptions::default().producer(id, seq)),
        _ => Err(Refusal::invalid(
            "give Producer-Id and Producer-Seq together, the second a whole number from 0",
        )),
    }
}
