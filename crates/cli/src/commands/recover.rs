use bucketlog::{Configuration, OnLoss, Recovery};
use clap::Args;

use crate::{
    backend::{self, BufferPlace},
    failure::Outcome,
    settings::Settings,
    terminal::{self, counted, printable},
    token_marker::TokenMarker,
};

/// Build a new DIR or database from the bucket alone, and make it the bucket's writer
///
/// The previous writer can change nothing from then on. Records that were only in its buffer are not
/// recovered, so flush it first if it still runs. A buffer that is in the bucket is flushed for you.
/// A new DIR also gets bucketlog.toml, from the bucket's copy of the rules and tokens.
#[derive(Args)]
#[command(after_help = "Example:
  bucketlog recover --dir /var/lib/bucketlog --bucket s3://my-bucket/prod
  bucketlog recover --buffer bucket --bucket s3://my-bucket/prod")]
pub struct Recover {
    /// Where the buffer is from now on. Before it moves into the bucket, a DIR that holds it is flushed [default: disk]
    #[arg(long, env = "BUCKETLOG_BUFFER", value_name = "PLACE")]
    buffer: Option<BufferPlace>,

    /// Go on even if objects are missing from the bucket. Reading those is then an error.
    /// Damaged cursors are left behind, and so is a damaged buffer in the bucket
    #[arg(long)]
    accept_loss: bool,
}

impl Recover {
    pub async fn run(self, settings: &Settings) -> Outcome {
        let on_loss = if self.accept_loss {
            OnLoss::Accept
        } else {
            OnLoss::Refuse
        };
        let (recovery, stored) = terminal::with_spinner(
            "recovering",
            backend::recover(settings, self.buffer, on_loss),
        )
        .await?;
        if settings.postgres.is_none() && self.buffer != Some(BufferPlace::Bucket) {
            restore_configuration(settings, stored).await?;
        }
        terminal::print(report(&recovery))?;
        let stores = counted(recovery.stores.len() as u64, "store");
        let now = match self.buffer {
            Some(BufferPlace::Bucket) => {
                "the buffer is now in the bucket, for `bucketlog serve --buffer bucket`"
            }
            _ => "this is now the bucket's writer",
        };
        terminal::note(format_args!("recovered {stores}; {now}"));
        Ok(())
    }
}

async fn restore_configuration(
    settings: &Settings,
    stored: bucketlog::Result<Configuration>,
) -> Outcome {
    // If the copy cannot be read, a server must not take the installation for one that is open to all.
    let needs_token = stored.as_ref().map_or(true, |stored| stored.needs_token);
    TokenMarker::of(settings).set(needs_token).await?;
    let file = settings.config_file();
    match stored {
        Ok(stored) if settings.config.is_none() && file.restore(&stored).await? => {
            terminal::note(format_args!(
                "wrote the rules and tokens to {}",
                file.path().display()
            ));
        }
        Ok(_) => {}
        Err(cause) => terminal::warn(format_args!(
            "cannot write {}: {cause}",
            file.path().display()
        )),
    }
    Ok(())
}

fn report(recovery: &Recovery) -> Vec<String> {
    let mut lines = Vec::new();
    for store in &recovery.stores {
        let (name, records) = (&store.name, counted(store.count, "record"));
        lines.push(format!(
            "{name}: {records}, now in generation {}",
            store.generation.get()
        ));
        lines.extend(
            store
                .lost
                .iter()
                .map(|range| format!("{name}: lost {}, {range}", counted(range.count(), "record"))),
        );
        lines.extend(store.set_aside.iter().map(|key| {
            format!("{name}: set aside the unfinished upload {key}, which stays in the bucket")
        }));
    }
    lines.extend(recovery.damaged.iter().map(printable));
    lines
}
