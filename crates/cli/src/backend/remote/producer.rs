//! Pushes that are safe to send again: each has this run's producer id, and the next number.

use bucketlog::{Detail, Error, ErrorKind, Result};
use bucketlog_server::wire::{
    Pushed,
    header::{PRODUCER_ID, PRODUCER_SEQ},
};

use super::{call::Call, link::Link, retry::Repeat};

pub struct Producer {
    id: String,
    seq: u64,
}

impl Producer {
    pub fn new() -> Result<Self> {
        let mut bits = [0; 16];
        getrandom::fill(&mut bits).map_err(|cause| {
            Error::new(
                ErrorKind::Unavailable,
                format!("cannot draw a producer id: {cause}"),
            )
        })?;
        Ok(Self {
            id: format!("command-{:032x}", u128::from_le_bytes(bits)),
            seq: 0,
        })
    }

    pub async fn push(&mut self, link: &Link, call: Call) -> Result<Pushed> {
        // An attempt in doubt makes the outcome unknown, so these refusals prove that nothing is stored.
        match self.stamped(link, &call).await {
            // The input was quiet for so long that the server forgot this producer.
            Err(refusal) if refusal.detail() == Some(Detail::ProducerSeq(0)) => {
                self.seq = 0;
                self.stamped(link, &call).await
            }
            // A script that runs often can fill the store's table of producers.
            Err(refusal) if refusal.kind() == ErrorKind::TooLarge && self.seq == 0 => {
                link.patience()
                    .repeat(Repeat::IfUnsent, || link.json(&call))
                    .await
            }
            outcome => outcome,
        }
    }

    async fn stamped(&mut self, link: &Link, call: &Call) -> Result<Pushed> {
        let call = call
            .clone()
            .header(PRODUCER_ID, &self.id)
            .header(PRODUCER_SEQ, self.seq);
        let pushed = link
            .patience()
            .repeat(Repeat::Stamped, || link.json(&call))
            .await?;
        self.seq += 1;
        Ok(pushed)
    }
}
