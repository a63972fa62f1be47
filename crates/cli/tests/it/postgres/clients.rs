//! Producers and followers that turn to the next node whenever one fails them.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use futures_util::future::{join, join_all};
use parking_lot::Mutex;
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use super::nodes::{NODES, Nodes};

const PRODUCERS: usize = 4;

/// Shorter than a pause, so a paused node wakes with pushes that others have taken since. It doubles
/// while nothing gets through, as on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(1);
const REST: Duration = Duration::from_millis(20);

/// One store's producers and followers.
pub struct Clients<'a> {
    pub store: &'static str,
    nodes: &'a Nodes,
    http: Client,
    /// Each record with the offset that its push was answered with.
    pub acknowledged: Mutex<Vec<(u64, String)>>,
    pub followed: [Mutex<String>; NODES],
    /// Producers stop once their push under way is answered.
    pub winding_down: AtomicBool,
    pub producing: AtomicUsize,
}

impl<'a> Clients<'a> {
    pub fn new(store: &'static str, nodes: &'a Nodes) -> Self {
        // It must be there, even for plain HTTP. It fails only if it is there already.
        #[allow(deprecated, reason = "the command uses ring too")]
        rustls::crypto::ring::default_provider()
            .install_default()
            .ok();
        Self {
            store,
            nodes,
            http: Client::builder().no_proxy().build().unwrap(),
            acknowledged: Mutex::default(),
            followed: Default::default(),
            winding_down: AtomicBool::new(false),
            producing: AtomicUsize::new(PRODUCERS),
        }
    }

    /// Runs until it is dropped.
    pub async fn run(&self) {
        let created = self
            .http
            .post(self.nodes.records_url(0, self.store).unwrap());
        created.send().await.unwrap().error_for_status().unwrap();
        join(
            join_all((0..PRODUCERS).map(|producer| self.produce(producer))),
            join_all((0..NODES).map(|follower| self.follow(follower))),
        )
        .await;
    }

    /// The whole store, as one node has it.
    pub async fn read_from(&self, node: usize) -> String {
        let read = self
            .http
            .get(self.nodes.records_url(node, self.store).unwrap());
        let reply = read.send().await.unwrap().error_for_status();
        reply.unwrap().text().await.unwrap()
    }

    async fn produce(&self, producer: usize) {
        let mut node = producer;
        for seq in (0..).take_while(|_| !self.winding_down.load(SeqCst)) {
            let line =
                |part| format!("{{\"producer\":{producer},\"seq\":{seq},\"part\":{part}}}\n");
            let lines = Vec::from_iter((0..=seq % 5).map(line));
            let push = |url| {
                let push = self.http.post(url).body(lines.concat());
                push.header("Producer-Id", producer)
                    .header("Producer-Seq", seq)
            };
            let answer = loop {
                if let Ok(answer) = self.ask_in_turn(&mut node, push).await.bytes().await {
                    break serde_json::from_slice::<Value>(&answer).unwrap();
                }
            };
            let offset = answer["offset"].as_u64().unwrap();
            self.acknowledged.lock().extend((offset..).zip(lines));
        }
        self.producing.fetch_sub(1, SeqCst);
    }

    async fn follow(&self, follower: usize) {
        let (followed, mut node) = (&self.followed[follower], follower);
        loop {
            let offset = followed.lock().lines().count();
            let follow = |url| self.http.get(format!("{url}?follow=true&offset={offset}"));
            let mut reply = self.ask_in_turn(&mut node, follow).await;
            let mut unfinished = String::new();
            while let Ok(Ok(Some(chunk))) = timeout(3 * PATIENCE, reply.chunk()).await {
                unfinished += str::from_utf8(&chunk).unwrap();
                let whole = unfinished.rfind('\n').map_or(0, |newline| newline + 1);
                followed.lock().extend(unfinished.drain(..whole));
            }
        }
    }

    /// Asks one node after another until one succeeds. None may say that the request is wrong.
    async fn ask_in_turn(
        &self,
        node: &mut usize,
        request: impl Fn(String) -> RequestBuilder,
    ) -> Response {
        let mut patience = PATIENCE;
        loop {
            sleep(REST).await;
            *node = (*node + 1) % NODES;
            let Some(url) = self.nodes.records_url(*node, self.store) else {
                continue;
            };
            match timeout(patience, request(url).send()).await {
                Ok(Ok(reply)) if reply.status().is_success() => return reply,
                Ok(Ok(reply)) => {
                    assert!(reply.status().is_server_error(), "{:?}", reply.text().await)
                }
                Ok(Err(_)) => {}
                Err(_) => patience *= 2,
            }
        }
    }
}
