//! The servers, each on loopback with its files in a new folder, and the tools that load them.

mod bucketlog;
pub mod durable_streams;
mod followers;
mod postgres;
pub mod redis;
pub mod stripped;
mod wrk;

use anyhow::{Result, ensure};
pub use postgres::Postgres;

pub use self::bucketlog::Server;

/// Clients that each send `batch` records, wait for the answer, and send again.
#[derive(Clone, Copy)]
pub struct Load {
    pub clients: u64,
    pub batch: u64,
}

impl Load {
    pub const MANY: Self = Self {
        clients: 64,
        batch: 1,
    };

    /// Checks that every answered request was stored, whole. One more for each client may have
    /// been under way when the time ran out.
    fn check_stored(self, answered: u64, stored: u64) -> Result<()> {
        let possible = answered * self.batch..=(answered + self.clients) * self.batch;
        ensure!(
            answered > 0,
            "no request was answered in time; raise --seconds"
        );
        ensure!(
            possible.contains(&stored) && stored.is_multiple_of(self.batch),
            "{answered} requests of {} records were answered, but {stored} records are stored",
            self.batch
        );
        Ok(())
    }
}

/// An HTTP client that never goes through a proxy.
fn client() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}
