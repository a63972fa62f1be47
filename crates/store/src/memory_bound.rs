//! A bound on the memory that one kind of work holds at a time.

use std::sync::Arc;

use tokio::sync::Semaphore;

pub(crate) struct MemoryBound {
    mebibytes: u32,
    free: Arc<Semaphore>,
}

impl MemoryBound {
    pub fn new(mebibytes: u32) -> Self {
        let free = Arc::new(Semaphore::new(mebibytes as usize));
        Self { mebibytes, free }
    }

    /// Waits for room for `bytes`. Work that is larger than the whole bound goes alone.
    pub async fn reserve(&self, bytes: u64) -> impl Send + use<> {
        let mebibytes = bytes.div_ceil(1 << 20).min(self.mebibytes.into());
        (Arc::clone(&self.free).acquire_many_owned(mebibytes as u32)).await
    }
}
