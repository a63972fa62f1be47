//! When a batch is full, and when the buffer is.

use bucketlog_types::{Error, ErrorKind, Result};

/// How much a batch and the whole buffer may hold, in bytes of JSON Lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The open batch is sealed once it holds this much. The default is 16 MiB.
    pub batch_bytes: u64,
    /// The buffer holds no more than this. The default is 8 GiB.
    pub buffer_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            batch_bytes: 16 << 20,
            buffer_bytes: 8 << 30,
        }
    }
}

impl Limits {
    /// Tiny pushes cost more memory than their bytes say, so a batch also has a limit on their number.
    const BATCH_PUSHES: u64 = 1 << 17;

    /// Whether an open batch of that many bytes and pushes must be sealed.
    pub fn batch_is_full(self, plain_bytes: u64, pushes: u64) -> bool {
        plain_bytes >= self.batch_bytes || pushes >= Self::BATCH_PUSHES
    }

    /// Refuses a push of `bytes` that does not fit beside the `buffered` ones.
    ///
    /// # Errors
    ///
    /// `TooLarge` if it could never fit, and otherwise `Full`.
    pub fn check_room(self, buffered: u64, bytes: u64) -> Result<()> {
        let limit = self.buffer_bytes;
        if bytes > limit {
            let message = format!(
                "a push of {bytes} bytes is larger than the whole buffer of {limit}; send less at once"
            );
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        if bytes > 0 && buffered.saturating_add(bytes) > limit {
            let message = format!(
                "the buffer is full, with {buffered} of {limit} bytes waiting for the bucket"
            );
            return Err(Error::new(ErrorKind::Full, message));
        }
        Ok(())
    }
}
