//! Server-sent events: one for each record, with the id `GENERATION:OFFSET`.
//!
//! A search also sends ids without a record, for how far it has come.

use axum::response::{IntoResponse, Response};
use bucketlog::{Error, Generation, MemoryAccount, Offset};

use super::{
    Lines, Places, Refusal,
    framed::{Framing, framed},
    stream::headers,
};
use crate::wire::ErrorReply;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// Frames `records`, which are those of `places`. The last event is `end` or `failure`.
pub(crate) fn events(
    records: Lines,
    generation: Generation,
    places: Places,
    searches: bool,
    memory: MemoryAccount,
) -> Lines {
    let events = Events {
        generation,
        is_descending: places.is_descending,
    };
    framed(events, records, places, searches, memory)
}

struct Events {
    generation: Generation,
    is_descending: bool,
}

impl Events {
    /// An id names the last record that the read has passed on its way to `place`.
    fn id_line(&self, place: Option<Offset>) -> String {
        let passed = place.and_then(|place| place.get().checked_sub((!self.is_descending).into()));
        (passed.map(|offset| format!("id: {}:{offset}\n", self.generation))).unwrap_or_default()
    }
}

impl Framing for Events {
    fn record(&self, out: &mut Vec<u8>, _: Option<Offset>, line: &[u8], after: Offset) {
        out.extend_from_slice(self.id_line(Some(after)).as_bytes());
        out.extend_from_slice(b"data: ");
        // A carriage return can only be white space between tokens, and would end the event's line.
        out.extend(line.iter().filter(|byte| **byte != b'\r'));
        out.push(b'\n');
    }

    /// An event without data sets the client's last id, and is not passed to its program.
    fn heartbeat(&self, place: Option<Offset>, _: Offset) -> String {
        match place {
            Some(_) => self.id_line(place) + "\n",
            None => ":\n\n".to_owned(),
        }
    }

    fn end(&self, place: Option<Offset>) -> String {
        self.id_line(place) + "event: end\ndata: {}\n\n"
    }

    fn failure(&self, place: Option<Offset>, error: &Error) -> String {
        self.id_line(place) + &failure(error.clone().into())
    }
}

/// An `EventSource` stops for good at any status but 200, so passing trouble is an event.
pub(crate) fn refuse_events(refusal: Refusal) -> Response {
    if !refusal.is_passing() {
        return refusal.into_response();
    }
    refusal.log();
    (headers(EVENT_STREAM), failure(refusal)).into_response()
}

pub(super) fn failure(refusal: Refusal) -> String {
    // In milliseconds, and as long as a refusal's `Retry-After`.
    let retry = if refusal.is_passing() {
        "retry: 1000\n"
    } else {
        ""
    };
    let reply = serde_json::json!(ErrorReply {
        error: *refusal.problem
    });
    format!("{retry}event: failure\ndata: {reply}\n\n")
}
