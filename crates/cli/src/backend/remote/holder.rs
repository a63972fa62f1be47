//! The server that holds a directory.

use std::path::PathBuf;

use async_trait::async_trait;
use bucketlog::Result;
use bucketlog_client::internal::{Locate, Located};
use bucketlog_server::LocalServer;

pub struct HolderOf(pub PathBuf);

#[async_trait]
impl Locate for HolderOf {
    async fn locate(&self) -> Result<Option<Located>> {
        Ok(LocalServer::find(&self.0).await?.map(|server| Located {
            url: server.url().to_owned(),
            token: server.token().to_owned(),
            instance: server.instance().to_owned(),
        }))
    }
}
