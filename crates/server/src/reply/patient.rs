//! A search may find nothing for minutes. Its reply must begin all the same, and must not fall silent.

use std::time::Duration;

use bucketlog::Result;
use bytes::Bytes;
use futures_util::{
    StreamExt, TryFutureExt,
    stream::{self, BoxStream},
};
use tokio::time::timeout;

use super::{Lines, stream::HEARTBEAT};

/// Waits for a reply's beginning, so that a failure gets a status, but only for `patience`. After
/// that the wait goes on inside the reply.
pub(crate) async fn begun_within<T: 'static>(
    patience: Duration,
    beginning: impl Future<Output = Result<BoxStream<'static, Result<T>>>> + Send + 'static,
) -> Result<BoxStream<'static, Result<T>>> {
    let mut beginning = Box::pin(beginning);
    match timeout(patience, &mut beginning).await {
        Ok(outcome) => outcome,
        Err(_) => Ok(beginning.try_flatten_stream().boxed()),
    }
}

/// Fills long silences with a space, which JSON allows between any two records.
pub(crate) fn kept_alive(json: Lines) -> Lines {
    let pieces = stream::unfold(json, async |mut json| {
        let piece = timeout(HEARTBEAT, json.next()).await;
        Some((piece.unwrap_or(Some(Ok(Bytes::from_static(b" "))))?, json))
    });
    pieces.boxed()
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_reply_begins_before_its_first_match_and_is_never_long_silent() {
        let (began, patience) = (Instant::now(), Duration::from_secs(1));
        let search = async {
            sleep(3 * HEARTBEAT).await;
            Ok(stream::iter([Ok("{}\n".into())]).boxed())
        };
        let reply = kept_alive(begun_within(patience, search).await.unwrap());
        assert_eq!(began.elapsed(), patience);
        let pieces: Vec<_> = reply.try_collect().await.unwrap();
        assert_eq!(pieces, [" ", " ", "{}\n"]);
    }
}
