//! A read that outlives its connection. It goes on from the offset that it reached, in the same
//! generation, so each record comes once.

use std::{sync::Arc, time::Duration};

use bucketlog::{Generation, Offset, OffsetRange, Result};
use bucketlog_server::wire::{
    ReadRequest,
    header::{END, GENERATION, OFFSET},
};
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use reqwest::Method;
use tokio::time::{Instant, timeout};

use super::{
    call::{ANSWER_TIME, Call},
    decode::Decoded,
    link::Link,
    retry::{Patience, Repeat},
};
use crate::backend::OpenedRead;

/// A connection that lasted this long was sound, even if no record came.
const SOUND: Duration = Duration::from_secs(5);

pub async fn read(link: Arc<Link>, path: String, request: ReadRequest) -> Result<OpenedRead> {
    let reply = send(&link, &path, &request).await?;
    let figure = |name| reply.headers().get(name)?.to_str().ok()?.parse().ok();
    let end = figure(END).or(request.follows().then_some(u64::MAX));
    let (Some(generation), Some(start), Some(end)) = (figure(GENERATION), figure(OFFSET), end)
    else {
        return Err(link.strange_reply("it does not say which records it holds"));
    };
    let generation = Generation::new(generation);
    let range = OffsetRange::new(Offset::new(start), Offset::new(end));
    let download = Download {
        patience: link.patience(),
        link,
        path,
        generation,
        rest: range,
        request,
        reply,
        connected_at: Instant::now(),
        unfinished: BytesMut::new(),
    };
    let chunks = stream::try_unfold(download, async |mut download| {
        Ok(download.next_lines().await?.map(|lines| (lines, download)))
    });
    Ok(OpenedRead {
        generation,
        range,
        chunks: chunks.boxed(),
    })
}

async fn send(link: &Link, path: &str, request: &ReadRequest) -> Result<Decoded> {
    let call = (request.query_pairs()?.into_iter())
        .fold(Call::new(Method::GET, path), |call, (name, value)| {
            call.query(name, Some(value))
        });
    link.patience()
        .repeat(Repeat::Freely, || link.download(&call))
        .await
}

struct Download {
    link: Arc<Link>,
    path: String,
    generation: Generation,
    /// The records that are still to be given.
    rest: OffsetRange,
    request: ReadRequest,
    reply: Decoded,
    connected_at: Instant,
    patience: Patience,
    /// The start of a record whose end has not come.
    unfinished: BytesMut,
}

impl Download {
    async fn next_lines(&mut self) -> Result<Option<Bytes>> {
        while !self.rest.is_empty() {
            let stall = if self.request.follows() {
                Duration::MAX
            } else {
                ANSWER_TIME
            };
            let Ok(Ok(Some(bytes))) = timeout(stall, self.reply.chunk()).await else {
                self.reconnect().await?;
                continue;
            };
            let Some(last) = memchr::memrchr(b'\n', &bytes) else {
                self.unfinished.extend_from_slice(&bytes);
                continue;
            };
            let mut lines = bytes.slice(..=last);
            self.rest.start += memchr::memchr_iter(b'\n', &lines).count() as u64;
            if !self.unfinished.is_empty() {
                self.unfinished.extend_from_slice(&lines);
                lines = self.unfinished.split().freeze();
            }
            self.unfinished.extend_from_slice(&bytes[last + 1..]);
            self.patience = self.link.patience();
            return Ok(Some(lines));
        }
        Ok(None)
    }

    /// If the read itself failed, the server now answers with the reason.
    async fn reconnect(&mut self) -> Result<()> {
        if self.request.follows() && self.connected_at.elapsed() >= SOUND {
            self.patience = self.link.patience();
        }
        let may_go_on = self.patience.wait().await;
        let rest = self.request.narrowed_to(self.generation, self.rest);
        self.reply = send(&self.link, &self.path, &rest).await?;
        if !may_go_on {
            return Err(self.link.broke_off_at(self.rest.start));
        }
        self.connected_at = Instant::now();
        self.unfinished.clear();
        Ok(())
    }
}
