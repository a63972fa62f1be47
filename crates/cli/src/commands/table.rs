use async_trait::async_trait;
use bucketlog::{Generation, OffsetRange, Result, StoreInfo, StoreName};
use bucketlog_server::wire::ReadRequest;
use bucketlog_table::{EnvelopeStream, Source};
use clap::Args;
use futures_util::{StreamExt, TryStreamExt};

use crate::{
    backend::{self, Access, Backend},
    failure::{Failure, Outcome},
    settings::Settings,
    terminal::{self, counted},
};

/// Bring a store's Parquet table up to date
///
/// Adds the persisted records that ADDRESS/STORE/date=YYYY-MM-DD/*.parquet does not have yet. It is
/// safe to repeat, to interrupt, and to run on several machines at once.
#[derive(Args)]
#[command(after_help = "Example:
  bucketlog table events --to s3://lake/tables")]
pub struct Table {
    /// The store to read
    store: String,
    /// Where tables go: s3://NAME/PREFIX or a path. This command writes there, never a server
    #[arg(long, value_name = "ADDRESS")]
    to: String,
}

impl Table {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let store: StoreName = self.store.parse()?;
        let bucket = bucketlog::bucket::open(&self.to).await;
        let bucket = bucket.map_err(|refusal| Failure::Usage(format!("--to: {refusal}")))?;
        let table = bucketlog_table::Table::new(bucket, store.clone());
        let (update, buffered) = backend::with(settings, Access::Read, async |backend| {
            let buffered = backend.info(&store).await?.buffered;
            let source = Stores(backend);
            let update = terminal::with_spinner("updating the table", table.update(&source));
            Ok((update.await?, buffered))
        })
        .await?;
        if update.missed > 0 {
            let missed = counted(update.missed, "record");
            terminal::warn(format_args!(
                "a trim has dropped {missed} that the table did not have"
            ));
        }
        let (records, files) = (
            counted(update.records, "record"),
            counted(update.files, "file"),
        );
        terminal::note(format_args!(
            "added {records} in {files} to {}",
            table.address()
        ));
        if buffered > 0 {
            terminal::note(format_args!(
                "left out {} in the buffer; `bucketlog flush {store}` persists them",
                counted(buffered, "record")
            ));
        }
        Ok(())
    }
}

struct Stores<'a>(&'a dyn Backend);

#[async_trait]
impl Source for Stores<'_> {
    async fn describe(&self, store: &StoreName) -> Result<StoreInfo> {
        self.0.info(store).await
    }

    async fn envelopes(
        &self,
        store: &StoreName,
        generation: Generation,
        range: OffsetRange,
    ) -> Result<EnvelopeStream> {
        let request = ReadRequest {
            envelope: Some(true),
            ..ReadRequest::default()
        };
        let read = self.0.read(store, request.narrowed_to(generation, range));
        Ok(read.await?.pieces.map_ok(|piece| piece.lines).boxed())
    }
}
