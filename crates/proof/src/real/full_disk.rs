//! A real full disk: the directory on a small tmpfs, and its bucket elsewhere.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bucketlog::{Embedded, ErrorKind, Options, ReadOptions, SequentialStore};
use tokio::time::sleep;

use super::mount::Mount;
use crate::{Tally, payload::Payload};

const STORES: [&str; 2] = ["a", "b"];

/// Far past the longest backoff.
const PATIENCE: Duration = Duration::from_secs(180);

/// Fills a disk in each way that happens, and sees reads go on and the buffer drain. It needs root.
pub fn full_disk() -> Result<Tally> {
    let scratch = tempfile::tempdir()?;
    let [disk, bucket] = ["disk", "bucket"].map(|name| scratch.path().join(name));
    let _mounted = Mount::new(&["-t", "tmpfs", "-o", "size=12m"], "tmpfs".as_ref(), &disk)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let mut user = User {
            store: open(&disk, &bucket).await?,
            disk,
            bucket,
            stored: Default::default(),
            tally: Tally::default(),
        };
        user.push().await??;
        for restart in [false, true] {
            let outage = user.fill_in_an_outage(restart).await;
            outage.with_context(|| format!("an outage, with a restart: {restart}"))?;
            let neighbour = user.be_filled_by_another_program(restart).await;
            neighbour.with_context(|| format!("another program, with a restart: {restart}"))?;
        }
        let verification = user.store.verify(None).await?;
        ensure!(verification.findings.is_empty(), "{verification:?}");
        user.store.close().await?;
        Ok(user.tally)
    })
}

async fn open(disk: &Path, bucket: &Path) -> Result<SequentialStore> {
    let options = Options::default()
        .flush_bytes(500_000)
        .flush_age(Duration::from_secs(1))
        .full_wait(Duration::from_millis(200));
    let embedded = Embedded::new(disk.join("dir")).bucket(bucket.to_string_lossy());
    Ok(embedded.open(options).await?)
}

struct User {
    store: SequentialStore,
    disk: PathBuf,
    bucket: PathBuf,
    /// The acknowledged records of each store.
    stored: [Vec<u8>; 2],
    tally: Tally,
}

impl User {
    async fn fill_in_an_outage(&mut self, restart: bool) -> Result<()> {
        let away = self.bucket.with_extension("away");
        // So that reads need only the buffer, which is all that an outage leaves.
        self.store.flush_all().await?;
        let persisted = self.stored.each_ref().map(Vec::len);
        fs::rename(&self.bucket, &away)?;
        fs::write(&self.bucket, "a file in its place fails every request")?;

        self.push_until_refused().await?;
        if restart {
            self.restart().await?;
            self.push_until_refused().await?;
        }
        self.read_from(persisted).await?;

        fs::remove_file(&self.bucket)?;
        fs::rename(&away, &self.bucket)?;
        self.wait_until_drained().await?;
        self.push_again().await
    }

    async fn be_filled_by_another_program(&mut self, restart: bool) -> Result<()> {
        for _ in 0..20 {
            self.push().await??;
        }
        let filler = self.disk.join("filler");
        let filled = io::copy(
            &mut io::repeat(1).take(1 << 30),
            &mut fs::File::create(&filler)?,
        );
        ensure!(filled.is_err(), "the disk does not fill");
        if restart {
            self.restart().await?;
        }
        self.read_from([0, 0]).await?;
        // Pushes may still fit in what the log has written ahead, or in what draining gives back.
        for _ in 0..200 {
            if self.push().await?.is_err() {
                break;
            }
        }
        self.wait_until_drained().await?;
        self.read_from([0, 0]).await?;
        fs::remove_file(filler)?;
        self.push_again().await
    }

    async fn restart(&mut self) -> Result<()> {
        // A close that finds no room for its mark is as a crash.
        self.store.close().await.ok();
        self.store = open(&self.disk, &self.bucket).await?;
        self.tally.add("restarts on a full disk", 1);
        Ok(())
    }

    /// The inner error is a refusal for want of room, which must have stored nothing.
    async fn push(&mut self) -> Result<bucketlog::Result<()>> {
        let which = fastrand::usize(..STORES.len());
        let records = Payload::new(fastrand::u64(..1 << 60), fastrand::bool()).records()?;
        let lines = records.lines().clone();
        match self.store.push(STORES[which], records).await {
            Ok(_) => self.stored[which].extend(lines),
            Err(cause) if cause.kind() == ErrorKind::Full => {
                self.tally.add("pushes refused as full", 1);
                return Ok(Err(cause));
            }
            Err(cause) => return Err(cause.context("a push failed, and not as full").into()),
        }
        self.tally.add("pushes acknowledged", 1);
        Ok(Ok(()))
    }

    async fn push_until_refused(&mut self) -> Result<()> {
        loop {
            if let Err(refusal) = self.push().await? {
                eprintln!("refused: {refusal}");
                ensure!(refusal.to_string().contains("disk is full"), "{refusal}");
                return Ok(());
            }
        }
    }

    /// Reads each store's records after so many of their bytes.
    async fn read_from(&mut self, skipped: [usize; 2]) -> Result<()> {
        for ((name, stored), skipped) in STORES.into_iter().zip(&self.stored).zip(skipped) {
            let count = |lines: &[u8]| lines.iter().filter(|byte| **byte == b'\n').count() as u64;
            let options = ReadOptions::default().offset(count(&stored[..skipped]));
            let stream = self.store.get_stream(name, options).await?;
            let read = stream.read_to_end().await?;
            ensure!(
                read == stored[skipped..],
                "store {name} is not as it was pushed"
            );
            self.tally.add("records checked", count(&read));
        }
        Ok(())
    }

    async fn wait_until_drained(&mut self) -> Result<()> {
        let began = Instant::now();
        loop {
            let status = self.store.status().await?;
            if status.buffered_bytes == 0 {
                self.tally.add("times drained by itself", 1);
                return Ok(());
            }
            ensure!(began.elapsed() < PATIENCE, "it does not drain: {status:?}");
            sleep(Duration::from_millis(100)).await;
        }
    }

    /// The room comes back with the next compaction.
    async fn push_again(&mut self) -> Result<()> {
        let began = Instant::now();
        while let Err(refusal) = self.push().await? {
            ensure!(began.elapsed() < PATIENCE, "pushes do not go on: {refusal}");
        }
        for _ in 0..20 {
            self.push().await??;
        }
        self.read_from([0, 0]).await
    }
}
