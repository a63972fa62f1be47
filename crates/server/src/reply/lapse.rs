//! Breaks off a reply whose token is removed or expires.

use std::task::Poll;

use bucketlog::{Error, ErrorKind};
use futures_util::{FutureExt, StreamExt, stream};

use super::{EVENT_STREAM, Lines, events};
use crate::access::Pass;

/// `pieces`, until `pass` lapses. An `EventSource` cannot see a status, so it gets the reason as an event.
pub(super) fn while_allowed(mut pieces: Lines, pass: Pass, media_type: &'static str) -> Lines {
    let mut lapse = pass.lapse().boxed().fuse();
    stream::poll_fn(move |context| {
        if let Poll::Ready(reason) = lapse.poll_unpin(context) {
            let error = Error::new(ErrorKind::Unavailable, reason.problem.message.clone());
            let event = (media_type == EVENT_STREAM).then(|| Ok(events::failure(reason).into()));
            pieces = stream::iter(event.into_iter().chain([Err(error)])).boxed();
        }
        pieces.poll_next_unpin(context)
    })
    .boxed()
}
