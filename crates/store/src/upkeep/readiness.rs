//! Whether this process is the one to send requests to.

use std::{sync::Arc, time::Duration};

use bucketlog_buffer::Claim;
use bucketlog_types::{Error, ErrorKind, Result};
use tokio::time::{Instant, sleep, timeout};

use super::Upkeep;

/// Within this a probe gets its answer.
const BUFFER_WAIT: Duration = Duration::from_secs(3);

/// However many ask, the claim is confirmed at most this often.
const CONFIRM_EVERY: Duration = Duration::from_secs(2);

/// A slower bucket's word is there for the next who asks.
const CONFIRM_WAIT: Duration = Duration::from_millis(500);
const LONGEST_CONFIRM: Duration = Duration::from_secs(10);

/// How often a writer whose buffer is in the bucket looks for a later claim.
const LOOK_EVERY: Duration = Duration::from_secs(5);

impl Upkeep {
    /// A recovery that gives up a damaged log cannot put a marker in it, so only its claim tells of it.
    pub(super) fn watch_for_recovery(&self) {
        let Some(log) = self.log.clone() else {
            return;
        };
        let (fence, scheduler) = (Arc::clone(&self.fence), Arc::clone(&self.scheduler));
        let watch = async move {
            while fence.loss().is_none() {
                sleep(LOOK_EVERY).await;
                timeout(LOOK_EVERY, fence.look_for_recovery()).await.ok();
            }
            log.give_up();
            Ok(())
        };
        drop((self.scheduler).spawn(async move { scheduler.until_stopping(watch).await }));
    }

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
