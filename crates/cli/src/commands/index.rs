use bucketlog::{Indexed, StoreName};
use bytesize::ByteSize;
use clap::Args;
use serde::Serialize;

use crate::{
    backend::{self, Access, Backend},
    failure::Outcome,
    settings::Settings,
    terminal::{self, counted},
};

/// Bring a store's index up to date, so that searches read only what may match
///
/// It covers the flushed records, and builds anew what is missing or damaged. With `index = true` in
/// a store's rule, a server keeps the index up to date by itself.
#[derive(Args)]
#[command(after_help = "Examples:
  bucketlog index logs
  bucketlog index logs --drop")]
pub struct Index {
    /// The store to index [default: every store]
    store: Option<String>,
    /// Remove the store's index
    #[arg(long, requires = "store", conflicts_with = "json")]
    drop: bool,
    /// Print an array with each store's name, the offset that its index reaches, and its size
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct OfStore {
    name: StoreName,
    #[serde(flatten)]
    index: Indexed,
}

impl Index {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let store = self.store.as_deref().map(str::parse).transpose()?;
        let all = backend::with(settings, Access::Change, async |backend| match store {
            Some(store) if self.drop => {
                Ok(drop_index(backend, store).await.map(|()| Vec::new())?)
            }
            store => Ok(backend
                .one_or_each(store, async |store| index(backend, store).await)
                .await?),
        });
        let all = all.await?;
        if self.json {
            return terminal::print_json(&all);
        }
        if all.is_empty() && !self.drop {
            terminal::note("there is no store to index");
        }
        Ok(())
    }
}

async fn index(backend: &Backend, name: StoreName) -> bucketlog::Result<OfStore> {
    let index = terminal::with_spinner("indexing", backend.writer(&name)?.index(&name)).await?;
    for key in &index.damaged_objects {
        terminal::warn(Indexed::warning(&name, key));
    }
    if index.mended > 0 {
        let segments = counted(index.mended, "damaged part");
        terminal::note(format_args!("built {segments} of the index of {name} anew"));
    }
    if index.index_bytes == 0 {
        terminal::note(format_args!("{name} has no persisted records to index"));
    } else {
        let (offset, size) = (index.indexed, ByteSize(index.index_bytes));
        terminal::note(format_args!(
            "indexed {name} up to offset {offset}; the index takes {size}"
        ));
    }
    Ok(OfStore { name, index })
}

async fn drop_index(backend: &Backend, name: StoreName) -> bucketlog::Result<()> {
    match terminal::with_spinner("removing", backend.writer(&name)?.drop_index(&name)).await? {
        true => terminal::note(format_args!("removed the index of {name}")),
        false => terminal::note(format_args!("{name} had no index")),
    }
    if backend.reader().info(&name).await?.rules.index == Some(true) {
        terminal::warn(format_args!(
            "the rule of {name} has `index = true`, so the index will be built again; take that out of the rule"
        ));
    }
    Ok(())
}
