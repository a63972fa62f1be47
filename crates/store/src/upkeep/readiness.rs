//! Whether this process is the one to send requests to.

use std::{sync::Arc, time::Duration};

use bucketlog_buffer::Claim;
use bucketlog_types::{Error, ErrorKind, Result};
use tokio::time::{Instant, timeout};

use super::Upkeep;

/// Within this a probe gets its answer.
const BUFFER_WAIT: Duration = Duration::from_secs(3);

/// However many ask, the claim is confirmed at most this often.
const CONFIRM_EVERY: Duration = Duration::from_secs(2);

/// A slower bucket's word is there for the next who asks.
const CONFIRM_WAIT: Duration = Duration::from_millis(500);
const LONGEST_CONFIRM: Duration = Duration::from_secs(10);

impl Upkeep {
    pub async fn check_ready(&self) -> Result<()> {
        self.scheduler.check_not_stopping()?;
        let silent = |_| Error::new(ErrorKind::Unavailable, "the buffer does not answer");
        let writer = (timeout(BUFFER_WAIT, self.buffer.get_writer()).await).map_err(silent)??;
        let refusal = match (&self.log, writer.claim) {
            (Some(log), _) => log.outage(),
            (None, Some(claim)) if claim.lost => Some(Claim::taken_over(&claim.bucket)),
            (None, Some(_)) => {
                self.confirm_claim_if_due().await;
                None
            }
            // The first push needs the bucket, which the check at start-up is asking.
            (None, None) => self.scheduler.failure(),
        };
        self.fence.loss().or(refusal).map_or(Ok(()), Err)
    }

    /// Without it, an idle writer would never hear of a recovery. An outage changes nothing.
    async fn confirm_claim_if_due(&self) {
        {
            let mut began = self.confirm_began.lock();
            if began.is_some_and(|began| began.elapsed() < CONFIRM_EVERY) {
                return;
            }
            *began = Some(Instant::now());
        }
        let fence = Arc::clone(&self.fence);
        let confirm = async move { Ok(timeout(LONGEST_CONFIRM, fence.greet_bucket()).await) };
        timeout(CONFIRM_WAIT, self.scheduler.spawn(confirm))
            .await
            .ok();
    }
}
