//! The records of one push, on their way to a backend.

use bucketlog::{Compressed, Records, Result};
use tokio::task::JoinHandle;

/// Makes a piece of records, on any thread.
pub type PieceMaker = Box<dyn Fn(Records) -> PushPiece + Send>;

pub struct PushPiece {
    pub records: Records,
    /// A backend that compresses begins with that while the piece waits for its turn.
    pub(super) compressing: Option<JoinHandle<Result<Compressed>>>,
}

impl From<Records> for PushPiece {
    fn from(records: Records) -> Self {
        Self {
            records,
            compressing: None,
        }
    }
}
