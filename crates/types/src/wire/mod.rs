//! What a server and its clients say to each other.

mod problem;
mod read;
mod remainder;
mod replies;

pub use problem::{ErrorReply, Problem};
pub use read::{Ending, ReadRequest};
pub use remainder::Remainder;
pub use replies::{Health, Limits, Pushed, Settings, Storage};

use crate::Timestamp;

/// The names of headers.
pub mod header {
    /// On a push: who sends it.
    pub const PRODUCER_ID: &str = "producer-id";
    /// On a push: which of that producer's pushes to the store it is, from 0.
    pub const PRODUCER_SEQ: &str = "producer-seq";
    /// On the reply with records or cursors: the generation that its offsets belong to.
    pub const GENERATION: &str = "bucketlog-generation";
    /// On a read's reply: the offset of its first record, or where its search begins.
    pub const OFFSET: &str = "bucketlog-offset";
    /// On a read's reply: the offset after its last record, unless it follows without a
    /// limit, or is a search that a limit may end.
    pub const END: &str = "bucketlog-end";
    /// On a read's reply: the store's count when the read began.
    pub const COUNT: &str = "bucketlog-count";
    /// On the reply of `/healthz`: tells this run of the server from any other.
    pub const INSTANCE: &str = "bucketlog-instance";
}

/// `time` as text that names it anywhere, and at any later time.
pub fn absolute_time(time: Timestamp) -> String {
    let millis = i64::try_from(time.as_millis()).unwrap_or(i64::MAX);
    (jiff::Timestamp::from_millisecond(millis).unwrap_or(jiff::Timestamp::MAX)).to_string()
}
