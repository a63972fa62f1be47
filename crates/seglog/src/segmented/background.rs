//! The log's threads.

use std::{sync::Arc, time::Duration};

use super::{SyncMode, compactor, engine::Engine};
use crate::{
    Result,
    threads::{JoinHandle, join, mpsc, spawn},
};

#[derive(Default)]
pub struct Background {
    threads: Vec<JoinHandle<()>>,
    /// Nothing is sent on these: dropping one ends its timer.
    timers: Vec<mpsc::Sender<()>>,
}

impl Background {
    pub fn start(&mut self, engine: &Arc<Engine>) -> Result<()> {
        let options = &engine.options;
        if !options.background_threads || options.read_only {
            return Ok(());
        }
        let shared = Arc::clone(engine);
        self.threads
            .push(spawn("seglog-write", move || shared.run())?);
        if let SyncMode::Every(period) = options.sync {
            let engine = Arc::clone(engine);
            // A failed sync fails the next write, which is how the caller learns of it.
            self.repeat("seglog-sync", period, move || {
                let _ = engine.with_appender(|appender| appender.sync(&engine.catalog));
            })?;
        }
        if let Some((period, compaction)) = options.schedule.clone() {
            let engine = Arc::clone(engine);
            self.repeat("seglog-compact", period, move || {
                let outcome = compactor::compact(&engine, &compaction);
                *engine.last_scheduled.lock() = Some(outcome);
            })?;
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        name: &str,
        period: Duration,
        work: impl Fn() + Send + 'static,
    ) -> Result<()> {
        let period = period.max(Duration::from_millis(1));
        let (timer, stopped) = mpsc::channel();
        self.timers.push(timer);
        self.threads.push(spawn(name, move || {
            while stopped.recv_timeout(period) == Err(mpsc::RecvTimeoutError::Timeout) {
                work();
            }
        })?);
        Ok(())
    }

    /// Waits for the threads of an engine that has begun closing.
    pub fn stop(self) {
        drop(self.timers);
        self.threads.into_iter().for_each(join);
    }
}
