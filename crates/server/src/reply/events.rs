//! Server-sent events: one for each record, with the id `GENERATION:OFFSET`.

use std::time::Duration;

use axum::response::{IntoResponse, Response};
use bucketlog::{Generation, MemoryAccount, Offset};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;

use super::{Lines, Refusal, stream::headers};
use crate::wire::ErrorReply;

pub(crate) const EVENT_STREAM: &str = "text/event-stream";

/// Proxies close a connection that stays silent, commonly after a minute.
const HEARTBEAT: Duration = Duration::from_secs(15);

/// Frames `records`, which begin at `first`. The last event is `end` or `failure`.
pub(crate) fn events(
    records: Lines,
    generation: Generation,
    first: Offset,
    memory: MemoryAccount,
) -> Lines {
    let mut next = first;
    let framed = records.and_then(move |lines| {
        let (memory, count) = (memory.clone(), memchr::memchr_iter(b'\n', &lines).count());
        let first = next;
        next += count as u64;
        let longest_frame = format!("id: {generation}:{next}\ndata: \n").len();
        async move {
            let bytes = lines.len() + count * longest_frame;
            let reservation = memory.reserve(bytes as u64).await?;
            Ok(reservation.attach(frame(&lines, generation, first, bytes)))
        }
    });
    let batches = stream::unfold(Some(framed.boxed()), async |framed| {
        let mut framed = framed?;
        let piece = match timeout(HEARTBEAT, framed.next()).await {
            Err(_silence) => Bytes::from_static(b":\n\n"),
            Ok(Some(Ok(events))) => events,
            Ok(None) => return Some((vec![Ok("event: end\ndata: {}\n\n".into())], None)),
            Ok(Some(Err(error))) => {
                let event = failure(error.clone().into());
                return Some((vec![Ok(event.into()), Err(error)], None));
            }
        };
        Some((vec![Ok(piece)], Some(framed)))
    });
    batches.flat_map(stream::iter).boxed()
}

/// An `EventSource` stops for good at any status but 200, so passing trouble is an event.
pub(crate) fn refuse_events(refusal: Refusal) -> Response {
    if !refusal.is_passing() {
        return refusal.into_response();
    }
    refusal.log();
    (headers(EVENT_STREAM), failure(refusal)).into_response()
}

/// It has no id, so the client resumes after the last record.
fn failure(refusal: Refusal) -> String {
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

fn frame(lines: &[u8], generation: Generation, mut offset: Offset, capacity: usize) -> Bytes {
    let mut events = Vec::with_capacity(capacity);
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        events.extend_from_slice(format!("id: {generation}:{offset}\ndata: ").as_bytes());
        // A carriage return can only be white space between tokens, and would end the event's line.
        events.extend(line.iter().filter(|byte| **byte != b'\r'));
        events.push(b'\n');
        offset += 1;
    }
    events.into()
}
