//! How reporting runs on its log.

use std::sync::Arc;

use bucketlog_seglog::StateOptions;
use bucketlog_types::Clock;

/// Options for [`LocalReporting::on_log`](crate::LocalReporting::on_log).
#[derive(Debug, Clone, Default)]
pub struct LocalOptions(pub(super) StateOptions);

impl LocalOptions {
    /// With `false` no thread is started: whoever awaits a change applies it. That blocks, so it is
    /// for simulations.
    #[must_use]
    pub fn background_threads(self, allowed: bool) -> Self {
        Self(self.0.background_threads(allowed))
    }

    /// Dates the log's entries by `clock`, in place of the system's.
    #[must_use]
    pub fn clock(self, clock: Arc<dyn Clock>) -> Self {
        Self(self.0.clock(move || clock.now().as_millis()))
    }
}
