//! Merges beside everything else. They change no record, so every read checks them.

use anyhow::{Context, Result, bail, ensure};
use bucketlog::{ErrorKind, PushOptions};

use super::{
    client::{Client, Outcome},
    settings::STORES,
};

impl Client {
    /// Makes a few small objects, and merges what the store has.
    pub async fn make_and_merge(&self, store: &'static str) -> Result<()> {
        for _ in 0..self.world().number(0..=3) {
            self.push(store, false, PushOptions::default()).await?;
            self.flush(store).await?;
        }
        self.merge(store).await
    }

    pub async fn merge(&self, store: &'static str) -> Result<()> {
        let world = self.world();
        match self
            .call(format_args!("merge {store}"), self.store.merge(store))
            .await?
        {
            Outcome::Done(merged) => {
                ensure!(
                    merged.findings.is_empty(),
                    "a merge of {store} found {merged:?}"
                );
                world.count("merge: wide object written", merged.written);
            }
            Outcome::Failed(cause) if cause.kind() == ErrorKind::NotFound => {}
            other if world.is_calm() && !self.machine.is_challenged() => {
                bail!("merge {store}: {other:?}")
            }
            _ => world.note("merge: failed or cut short"),
        }
        Ok(())
    }

    /// One merge of each store finishes whatever the faults have left.
    pub async fn audit_merges(&self) -> Result<()> {
        let settings = &self.world().settings;
        if !settings.merges {
            return Ok(());
        }
        let before = self.verify().await?.context("verify failed")?;
        self.world()
            .count("merge: covered object left by a fault", before.covered);
        for store in STORES {
            self.merge(store).await?;
        }
        let after = self.verify().await?.context("verify failed")?;
        // The timer may be in the middle of another.
        ensure!(
            after.covered == 0 || settings.merges_by_rule,
            "merges have left {after:?}"
        );
        Ok(())
    }
}
