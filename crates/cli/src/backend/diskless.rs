//! Stores whose buffer is in the bucket. Only `serve` and `recover` open them, since that takes over.

use std::{fs, io, time::Duration};

use bucketlog::{Diskless, Embedded, Error, OnLoss, Options, Recovery, SequentialStore};
use bucketlog_types::{blocking, directory};
use clap::ValueEnum;

use crate::{
    failure::{Failure, Outcome},
    settings::{Settings, set},
};

/// With this in DIR, other commands do not begin new stores there while its server is away.
const NOTE: &str = "buffer-is-in-the-bucket";

/// Where the records are between their push and their flush.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum BufferPlace {
    /// In DIR: a push takes one disk sync
    Disk,
    /// In the bucket: a push takes one request, and DIR holds nothing that matters
    Bucket,
}

/// Opens the stores, in place of whoever has them open.
pub async fn open(
    settings: &Settings,
    interval: Option<Duration>,
    options: Options,
) -> Outcome<SequentialStore> {
    let diskless = set(diskless(settings).await?, interval, Diskless::interval);
    // A DIR that is of no use must show before the server that runs is ousted.
    let (dir, note) = (settings.dir.clone(), settings.dir.join(NOTE));
    let was_noted = in_dir(settings, move || {
        let was_noted = dir.join(NOTE).try_exists()?;
        fs::create_dir_all(&dir)?;
        fs::write(dir.join(NOTE), "").map(|()| was_noted)
    });
    let was_noted = was_noted.await?;
    let store = diskless.open(options).await;
    if store.is_err() && !was_noted {
        in_dir(settings, move || fs::remove_file(note)).await.ok();
    }
    Ok(store?)
}

/// Moves the buffer into the bucket. If it is in DIR so far, that is flushed first.
pub async fn recover(
    settings: &Settings,
    options: Options,
    on_loss: OnLoss,
) -> Outcome<(SequentialStore, Recovery)> {
    let diskless = diskless(settings).await?;
    let buffer = settings.dir.join("buffer");
    if in_dir(settings, move || buffer.try_exists()).await? {
        let embedded = set(
            Embedded::new(&settings.dir),
            settings.bucket.as_ref(),
            Embedded::bucket,
        );
        let flush = async {
            let old = embedded.open(options.clone()).await?;
            let flushed = old.flush_all().await;
            old.close().await.and(flushed)
        };
        flush.await.map_err(|cause| {
            let dir = settings.dir.display();
            cause.context(format_args!(
                "cannot flush {dir} (name another --dir to go on without it)"
            ))
        })?;
    }
    Ok(diskless.recover(options, on_loss).await?)
}

/// Fails if DIR was last used by a server with its buffer in the bucket, and has no buffer of its own.
pub async fn refuse_its_dir(settings: &Settings) -> Outcome {
    let dir = settings.dir.clone();
    let is_noted = move || Ok(dir.join(NOTE).exists() && !dir.join("buffer").exists());
    if blocking::run(is_noted).await? {
        return Err(Failure::Failed(format!(
            "the stores of {} have their buffer in the bucket, and no server runs there; start `bucketlog \
             serve --buffer bucket`, name a server with --url, or read with --bucket-only",
            settings.dir.display()
        )));
    }
    Ok(())
}

async fn diskless(settings: &Settings) -> Outcome<Diskless> {
    directory::refuse_address(&settings.dir)?;
    let address = settings.bucket.as_ref().ok_or_else(|| {
        Failure::Usage("--buffer bucket needs a bucket; name it with --bucket".into())
    })?;
    Ok(Diskless::new(bucketlog::bucket::open(address).await?))
}

async fn in_dir<T: Send + 'static>(
    settings: &Settings,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Outcome<T> {
    let action = format!("cannot use {}", settings.dir.display());
    Ok(blocking::run(move || work().map_err(|cause| Error::io(action, &cause))).await?)
}
