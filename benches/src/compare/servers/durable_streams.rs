//! Electric's durable-streams server, in its default mode, with a JSON stream.

use std::process::Command;

use anyhow::{Context, Result};
use serde::de::IgnoredAny;

use super::{
    Load, client,
    followers::{self, Routes},
    wrk,
};
use crate::{
    bench::Bench,
    process::{self, Daemon},
    rows::STORE,
};

/// Records a second into a new server.
pub fn round(bench: &Bench, load: Load) -> Result<f64> {
    with_server(bench, |address| {
        let url = format!("http://{address}/{STORE}");
        let outcome = wrk::post(bench, &url, load, bench.duration)?;
        load.check_stored(outcome.answered, count(&url)?)?;
        Ok(outcome.rate)
    })
}

/// The seconds from a push until it reaches one of so many followers.
pub fn delay_to_followers(bench: &Bench, count: usize) -> Result<f64> {
    let (push, follow) = (
        &format!("/{STORE}"),
        &format!("/{STORE}?offset=-1&live=sse"),
    );
    with_server(bench, |address| {
        followers::delay(
            bench,
            &Routes {
                address,
                push,
                follow,
            },
            count,
        )
    })
}

fn with_server(bench: &Bench, work: impl FnOnce(&str) -> Result<f64>) -> Result<f64> {
    let (folder, port) = (bench.folder()?, process::free_port()?.to_string());
    let url = format!("http://127.0.0.1:{port}/{STORE}");
    let mut command = Command::new("durable-streams-server");
    command.args(["--host", "127.0.0.1", "--port", &port, "--data-dir"]);
    command.arg(folder.path().join("data"));
    let create = || {
        client()
            .put(&url)
            .content_type("application/json")
            .send("")
            .is_ok()
    };
    let _daemon = Daemon::start(&mut command, folder.path(), create)?;
    work(&format!("127.0.0.1:{port}"))
}

/// Its offsets count bytes, so the records are read back.
fn count(url: &str) -> Result<u64> {
    let (mut count, mut offset) = (0, "-1".to_owned());
    loop {
        let mut page = client().get(url).query("offset", &offset).call()?;
        let body = page.body_mut().with_config().read_to_vec()?;
        count += serde_json::from_slice::<Vec<IgnoredAny>>(&body)?.len() as u64;
        if page.headers().contains_key("stream-up-to-date") {
            return Ok(count);
        }
        let next = page.headers().get("stream-next-offset");
        offset = next
            .context("a page names no next offset")?
            .to_str()?
            .to_owned();
    }
}
