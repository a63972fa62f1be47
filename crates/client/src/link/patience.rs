//! How long to keep trying what has stopped answering.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Pauses between attempts, until a time has passed since the first that failed.
#[derive(Debug)]
pub struct Patience {
    lasts: Duration,
    failing_since: Option<Instant>,
    pause: Duration,
}

impl Patience {
    /// Patience that `lasts` this long.
    pub fn new(lasts: Duration) -> Self {
        Self {
            lasts,
            failing_since: None,
            pause: FIRST_PAUSE,
        }
    }

    /// Waits for the next attempt, or gives `false` if there is to be none.
    pub async fn wait(&mut self) -> bool {
        let failing_for = self
            .failing_since
            .get_or_insert_with(Instant::now)
            .elapsed();
        let left = self.lasts.saturating_sub(failing_for);
        if left.is_zero() {
            return false;
        }
        sleep(self.pause.min(left)).await;
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
        true
    }
}
