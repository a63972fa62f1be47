//! Stores that a server holds.
//!
//! `link` reaches the server and `retry` decides what is sent again. `producer` makes that safe for
//! pushes, and `resume` for reads, whose replies `lines` takes apart. `flags` refuses what the server would not honour.

mod call;
mod certificate;
mod cursors;
mod decode;
mod flags;
mod lines;
mod link;
mod producer;
mod resume;
mod retry;

use std::{fmt::Display, sync::Arc, time::Duration};

use async_trait::async_trait;
use bucketlog::{
    Cursor, CursorName, ErrorKind, Generation, Merged, Offset, Result, StoreInfo, StoreName,
    Verification,
};
use bucketlog_server::{
    LocalServer,
    wire::{
        self, Closed, Deleted, Flushed, Objects, ReadRequest, StorePage, Trimmed, absolute_time,
    },
};
use reqwest::Method;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use self::{
    call::Call,
    link::Link,
    producer::Producer,
    retry::{Patience, Repeat},
};
use super::{Backend, Cut, Expected, OpenedRead, Period, PushPiece, Receipt, piece_limit};
use crate::{
    failure::{Failure, Outcome},
    settings::Settings,
};

pub struct Remote {
    link: Arc<Link>,
    settings: wire::Settings,
    producer: Mutex<Producer>,
}

impl Remote {
    /// Connects to the server at `--url`, or else to the one that holds the directory, if one does.
    pub async fn find(settings: &Settings) -> Outcome<Option<Self>> {
        let link = match &settings.url {
            Some(url) => Link::to_url(url, settings.token.as_deref(), settings.retry_for)?,
            None if LocalServer::find(&settings.dir).await?.is_some() => {
                Link::to_holder_of(&settings.dir, settings.retry_for)?
            }
            None => return Ok(None),
        };
        let theirs = settings_of(&link, settings.retry_for).await?;
        if settings.url.is_some() && settings.dir_is_named && !link.holds(&settings.dir).await? {
            return Err(Failure::Usage(format!(
                "the server at --url or BUCKETLOG_URL does not hold {}; leave out that or --dir",
                settings.dir.display()
            )));
        }
        flags::check(settings, &theirs).await?;
        Ok(Some(Self {
            link: Arc::new(link),
            settings: theirs,
            producer: Mutex::new(Producer::new()?),
        }))
    }

    async fn call<T: DeserializeOwned>(&self, repeat: Repeat, call: Call) -> Result<T> {
        self.link
            .patience()
            .repeat(repeat, || self.link.json(&call))
            .await
    }

    /// Like [`call`](Self::call), with the parameters that `add_new` adds, which a server of release
    /// 0.1 refuses as unknown. That one is asked without them.
    async fn call_with_new<T: DeserializeOwned>(
        &self,
        repeat: Repeat,
        call: Call,
        add_new: impl FnOnce(Call) -> Call,
    ) -> Result<T> {
        match self.call(repeat, add_new(call.clone())).await {
            Err(unknown) if unknown.kind() == ErrorKind::InvalidInput => {
                self.call(repeat, call).await
            }
            answer => answer,
        }
    }

    async fn get<T: DeserializeOwned>(&self, path: String) -> Result<T> {
        self.call(Repeat::Freely, Call::new(Method::GET, path))
            .await
    }
}

/// The server's settings, or the few that it tells a token for some stores.
async fn settings_of(link: &Link, retry_for: Duration) -> Result<wire::Settings> {
    // A mistyped address should not take long to show.
    let patience = || Patience::new(retry_for.min(retry::FIRST_CONTACT));
    let [all, few] = ["v1/settings", "v1/limits"].map(|path| Call::new(Method::GET, path));
    match patience().repeat(Repeat::Freely, || link.json(&all)).await {
        Err(refusal) if refusal.kind() == ErrorKind::Setup => {
            let limits = patience().repeat(Repeat::Freely, || link.json::<wire::Limits>(&few));
            limits.await.map(Into::into).map_err(|_| refusal)
        }
        all => all,
    }
}

/// The path of a route that serves one store or all. A store's name needs no escaping.
fn route(store: Option<&StoreName>, action: impl Display) -> String {
    match store {
        Some(store) => format!("v1/stores/{store}/{action}"),
        None => format!("v1/{action}"),
    }
}

#[async_trait]
impl Backend for Remote {
    fn piece_limit(&self) -> u64 {
        let storage = &self.settings.storage;
        let [flush_bytes, max_buffer] =
            [storage.flush_bytes, storage.max_buffer].map(|size| size.unwrap_or(u64::MAX));
        // A piece ends with the record that fills it, which must fit the body too.
        piece_limit(flush_bytes, max_buffer).min(self.settings.max_body / 2)
    }

    async fn push(
        &self,
        store: &StoreName,
        piece: PushPiece,
        expected: Expected,
    ) -> Result<Receipt> {
        let call = Call::new(Method::POST, route(Some(store), "records"))
            .query("expect_offset", expected.offset)
            .query(
                "generation",
                expected.generation.map(|generation| generation.get()),
            )
            .body(piece.records.lines().clone());
        let pushed = self.producer.lock().await.push(&self.link, call).await?;
        Ok(Receipt {
            offset: pushed.offset,
            generation: pushed.generation,
        })
    }

    async fn read(&self, store: &StoreName, request: ReadRequest) -> Result<OpenedRead> {
        resume::read(
            Arc::clone(&self.link),
            route(Some(store), "records"),
            request,
        )
        .await
    }

    async fn flush(&self, store: Option<&StoreName>) -> Result<()> {
        let call = Call::new(Method::POST, route(store, "flush")).unhurried();
        self.call(Repeat::IfUnanswered, call)
            .await
            .map(|Flushed { .. }| ())
    }

    async fn list(&self, prefix: &str, with_fields: bool) -> Result<Vec<StoreInfo>> {
        let (mut stores, mut after) = (Vec::new(), None);
        loop {
            let call = Call::new(Method::GET, "v1/stores").query("after", after);
            let narrow = |call: Call| {
                call.query("fields", (!with_fields).then_some(false))
                    .query("prefix", Some(prefix).filter(|prefix| !prefix.is_empty()))
            };
            let page: StorePage = self.call_with_new(Repeat::Freely, call, narrow).await?;
            stores.extend((page.stores.into_iter()).filter(|store| store.name.starts_with(prefix)));
            after = page.next;
            if after.is_none() {
                return Ok(stores);
            }
        }
    }

    async fn info(&self, store: &StoreName) -> Result<StoreInfo> {
        self.get(format!("v1/stores/{store}")).await
    }

    async fn object_addresses(&self, store: &StoreName, period: Period) -> Result<Vec<String>> {
        let call = Call::new(Method::GET, route(Some(store), "objects"))
            .query("since", period.since.map(absolute_time))
            .query("until", period.until.map(absolute_time));
        if period.since.or(period.until).is_some() {
            // A server of release 0.1 would pass over the times here, but refuses them in a read.
            let probe = Call::new(Method::GET, route(Some(store), "records"))
                .query("since", Some(0))
                .query("limit", Some(0));
            self.link
                .patience()
                .repeat(Repeat::Freely, || self.link.send(&probe))
                .await?;
        }
        let listed: Objects = self.call(Repeat::Freely, call).await?;
        Ok(listed.objects)
    }

    async fn cursors(&self, store: &StoreName) -> Result<(Generation, Vec<Cursor>)> {
        self.list_cursors(store).await
    }

    async fn set_cursor(
        &self,
        store: &StoreName,
        name: &CursorName,
        offset: Offset,
        expected: Expected,
    ) -> Result<Cursor> {
        self.put_cursor(store, name, offset, expected).await
    }

    async fn delete_cursor(&self, store: &StoreName, name: &CursorName) -> Result<bool> {
        let call = Call::new(Method::DELETE, cursors::path(store, name));
        let Deleted { deleted, .. } = self.call(Repeat::IfUnsent, call).await?;
        Ok(deleted)
    }

    async fn close_store(&self, store: &StoreName, generation: Option<Generation>) -> Result<u64> {
        let call = Call::new(Method::POST, route(Some(store), "close")).unhurried();
        // Without a generation, a repeat could close a new store of the same name.
        let repeat = generation.map_or(Repeat::IfUnsent, |_| Repeat::IfUnanswered);
        let Closed { count, .. } = self
            .call(repeat, call.query("generation", generation))
            .await?;
        Ok(count)
    }

    // A repeat of a delete or a trim could hit a new store of the same name.
    async fn delete(&self, store: &StoreName, generation: Option<Generation>) -> Result<bool> {
        let call = Call::new(Method::DELETE, format!("v1/stores/{store}")).unhurried();
        let generation = |call: Call| call.query("generation", generation.map(Generation::get));
        let Deleted { deleted, .. } = self
            .call_with_new(Repeat::IfUnsent, call, generation)
            .await?;
        Ok(deleted)
    }

    async fn trim(&self, store: &StoreName, cut: Cut) -> Result<Offset> {
        let call = Call::new(Method::POST, route(Some(store), "trim")).unhurried();
        let call = match cut {
            Cut::Before(offset) => call.query("before", Some(offset)),
            Cut::OlderThan(age) => call.query("older_than", Some(humantime::format_duration(age))),
        };
        let Trimmed { first_offset, .. } = self.call(Repeat::IfUnsent, call).await?;
        Ok(first_offset)
    }

    async fn merge(&self, store: &StoreName) -> Result<Merged> {
        let call = Call::new(Method::POST, route(Some(store), "merge")).unhurried();
        self.call(Repeat::IfUnanswered, call).await
    }

    async fn verify(&self, store: Option<&StoreName>) -> Result<Verification> {
        let call = Call::new(Method::GET, route(store, "verify")).unhurried();
        self.call(Repeat::IfUnanswered, call).await
    }
}
