//! `cargo xtask apify`: runs Apify's official clients against `bucketlog serve` on loopback.

use anyhow::Result;

use crate::server::{Server, TOKENS};
use crate::{scripts, tools};

pub fn run(arguments: &[String]) -> Result<()> {
    let binary = scripts::binary("apify", arguments)?;
    for mut client in [scripts::python_test("apify")?, scripts::node_test("apify")?] {
        let dir = tempfile::tempdir()?;
        let mut server = Server::start(&binary, dir.path())?;
        tools::run(client.env("BUCKETLOG_URL", server.url()?).envs(TOKENS))?;
    }
    Ok(())
}
