//! Stores that end: by a close, or by expiring.

use anyhow::{Result, ensure};
use bucketlog::{ErrorKind, Options, Rule};

use super::{
    Blow,
    client::{Client, Outcome},
    machine::Site,
    world::World,
};

impl Client {
    /// Closes the generation that was last seen.
    pub async fn close(&self, store: &'static str) -> Result<()> {
        let (world, generation) = (self.world(), self.look(store).seen.point.generation);
        let look = (world.history.lock()).begin_close((self.machine.number, store), generation);
        let close = self.store.close_generation(store, generation);
        match self
            .call(format_args!("close {store} {generation}"), close)
            .await?
        {
            Outcome::Done(count) => {
                world.count("close: done", 1);
                (world.history.lock()).end_close(&look, generation, count.get())
            }
            Outcome::Failed(absent) if absent.kind() == ErrorKind::NotFound => {
                world.history.lock().observe(&look, None)
            }
            _ => {
                world.count("close: failed or cut short", 1);
                Ok(())
            }
        }
    }

    /// Closes a store now and then. It also frees the name of a closed one, so that pushes go on.
    pub async fn end_or_renew(&self, store: &'static str) -> Result<()> {
        match self.info(store).await? {
            Some(info) if info.closed && self.world().chance(0.5) => {
                self.delete(store, false).await
            }
            Some(_) => self.close(store).await,
            None => Ok(()),
        }
    }

    /// For the audit, which must be able to push.
    pub async fn delete_if_closed(&self, store: &'static str) -> Result<()> {
        match self.info(store).await? {
            Some(info) if info.closed => self.delete(store, false).await,
            _ => Ok(()),
        }
    }
}

impl World {
    /// Adds the rule that expires stores, if the run has one and its audit has not begun.
    pub fn with_expiry(&self, options: Options) -> bucketlog::Result<Options> {
        Ok(match self.settings.expiry.filter(|_| !self.is_calm()) {
            Some(idle) => options.rule(Rule::new("*".parse()?).expire(idle)),
            None => options,
        })
    }
}

impl Site {
    /// The audit needs stores that stay, so it ends the processes that have the rule.
    pub async fn end_expiry(&self) -> Result<()> {
        let world = &self.world;
        if world.settings.expiry.is_none() {
            return Ok(());
        }
        ensure!(world.is_calm(), "a new process would have the rule too");
        let writers = self.writers.lock().clone();
        for machine in writers {
            if let Some((process, _)) = machine.running().await? {
                process.suffer(Blow::Kill);
            }
        }
        world.history.lock().set_expiry(None);
        Ok(())
    }
}
