//! Takeovers from servers that run or are paused, at random and as a part of the sweep's scenario.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use anyhow::Result;
use bucketlog::{PushOptions, ReadOptions};
use futures_util::future::try_join;
use tokio::time::Duration;

use super::Tenancy;
use crate::simulation::{
    client::Outcome,
    machine::{Machine, Site},
    settings::STORES,
};

/// Gives `false` if it leaves the turn to the troubles that every kind of writer has.
pub async fn strike(site: &Site) -> Result<bool> {
    let (world, old) = (&site.world, site.latest());
    let Some(tenancy) =
        (old.tenancy.as_ref()).filter(|_| !old.is_challenged() && world.chance(0.6))
    else {
        return Ok(false);
    };
    match world.number(0..=5) {
        0 => {
            world.note("diskless: takeover from a server that runs");
            site.replace(&old).await.running().await?;
        }
        1..=2 => {
            world.note("diskless: takeover from a paused server");
            tenancy.pause.begin(world.millis(100..=6000));
            site.replace(&old).await.running().await?;
        }
        3 => {
            world.note("diskless: a successor pauses during its takeover");
            let (slow, last) = (site.replace(&old).await, site.successor(&old));
            let pause = async {
                world.rest(0..=150).await;
                (slow.tenancy.iter()).for_each(|own| own.pause.begin(world.millis(200..=3000)));
                Ok(())
            };
            race(
                site,
                [&slow],
                async { try_join(slow.running(), pause).await.map(drop) },
                last,
            )
            .await?;
        }
        4 => {
            world.note("diskless: two successors at once");
            let (one, other) = (site.replace(&old).await, site.successor(&old));
            site.writers.lock().push(Arc::clone(&other));
            let starts = async { try_join(one.running(), other.running()).await.map(drop) };
            race(site, [&one, &other], starts, site.successor(&old)).await?;
        }
        _ => {
            world.note("diskless: paused, and not replaced");
            tenancy.pause.begin(world.millis(100..=3000));
        }
    }
    Ok(true)
}

/// Nobody knows which server has the log meanwhile, so they all get only pushes until `last` starts.
async fn race<const N: usize>(
    site: &Site,
    rivals: [&Machine; N],
    starts: impl Future<Output = Result<()>>,
    last: Arc<Machine>,
) -> Result<()> {
    rivals.iter().for_each(|rival| rival.note_replaced());
    starts.await?;
    site.world.rest(0..=1500).await;
    for rival in rivals {
        rival.start_no_more().await;
    }
    site.writers.lock().push(last);
    Ok(())
}

/// Pushes to a server and its successor in turn, and moves the buffer out of the bucket and back in.
pub async fn run_scenario(site: &Site) -> Result<()> {
    let (store, world) = (STORES[0], &site.world);
    for is_paused in [false, true] {
        let old = site.client().await?;
        let once = PushOptions::default().producer(format!("till-{is_paused}"), 0);
        let payload = world.new_payload(false);
        old.try_push(store, payload, once.clone()).await?;
        old.catch_cursor_up(store).await?;
        if let (Some(tenancy), true) = (&old.machine.tenancy, is_paused) {
            tenancy.pause.begin(Duration::from_secs(1));
        }
        let late_calls = try_join(
            old.flush(store),
            old.push(store, false, PushOptions::default()),
        );
        let take_over = async {
            site.replace(&old.machine).await;
            let new = site.client().await?;
            new.try_push(store, payload, once).await?;
            new.push(store, false, PushOptions::default()).await
        };
        try_join(late_calls, take_over).await?;
        if let Outcome::Failed(_) | Outcome::Unknown =
            old.push(store, false, PushOptions::default()).await?
        {
            world.note("diskless: old server refused a push");
        }
        let new = site.client().await?;
        new.cursors(store).await?;
        new.read(store, ReadOptions::default()).await?;
    }
    for in_bucket in [false, true] {
        while !site.recover_into(in_bucket).await? {}
        let client = site.client().await?;
        client.push(store, false, PushOptions::default()).await?;
    }
    Ok(())
}

impl Site {
    /// Makes a new machine the latest, which is yet to start.
    async fn replace(&self, old: &Machine) -> Arc<Machine> {
        old.start_no_more().await;
        old.note_replaced();
        let new = self.successor(old);
        self.writers.lock().push(Arc::clone(&new));
        new
    }

    fn successor(&self, old: &Machine) -> Arc<Machine> {
        let claims = (old.tenancy.as_ref()).map_or(0, |own| own.later_claims.load(Relaxed));
        let tenancy = Tenancy {
            later_claims: claims.into(),
            ..Tenancy::default()
        };
        Machine::new(&self.world, self.next_id(), old.number, Some(tenancy))
    }
}

impl Machine {
    fn note_replaced(&self) {
        let now = self.world.history.lock().tick();
        self.challenged.lock().get_or_insert(now);
        (self.tenancy.iter()).for_each(|tenancy| tenancy.is_replaced.store(true, Relaxed));
    }

    /// Returns once no start is under way either, which would take the log back.
    async fn start_no_more(&self) {
        self.is_lost.store(true, Relaxed);
        self.running().await.ok();
    }
}
