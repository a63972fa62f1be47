//! The cursors that a server holds.

use bucketlog::{Cursor, CursorName, Generation, Offset, Result, StoreName};
use bucketlog_server::wire::{Cursors, header};
use reqwest::Method;

use super::{
    Remote,
    call::Call,
    retry::{Miss, Repeat},
    route,
};
use crate::backend::Expected;

/// A cursor's name needs no escaping.
pub fn path(store: &StoreName, name: &CursorName) -> String {
    route(Some(store), format_args!("cursors/{name}"))
}

impl Remote {
    pub(super) async fn list_cursors(
        &self,
        store: &StoreName,
    ) -> Result<(Generation, Vec<Cursor>)> {
        let (link, call) = (
            &self.link,
            Call::new(Method::GET, route(Some(store), "cursors")),
        );
        let attempt = || async {
            let reply = link.send(&call).await?;
            let generation = (reply.headers().get(header::GENERATION))
                .and_then(|value| value.to_str().ok()?.parse().ok())
                .ok_or_else(|| Miss::Refused(link.strange_reply("it names no generation")))?;
            let Cursors { cursors, .. } = link.parse(reply).await?;
            Ok((Generation::new(generation), cursors))
        };
        link.patience().repeat(Repeat::Freely, attempt).await
    }

    pub(super) async fn put_cursor(
        &self,
        store: &StoreName,
        name: &CursorName,
        offset: Offset,
        expected: Expected,
    ) -> Result<Cursor> {
        let call = Call::new(Method::PUT, path(store, name))
            .query("expect_offset", expected.offset)
            .query("generation", expected.generation)
            .body(format!(r#"{{"offset":{offset}}}"#).into());
        // Without a generation, a repeat could hit a new store of the same name. With an offset to
        // expect, the caller repeats it, who must tell its own lost move from another's.
        let repeat = match (expected.generation, expected.offset) {
            (Some(_), None) => Repeat::Freely,
            _ => Repeat::IfUnsent,
        };
        self.call(repeat, call).await
    }
}
