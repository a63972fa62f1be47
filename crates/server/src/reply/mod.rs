//! Refusals, and replies that stream records.

mod compress;
mod envelopes;
mod events;
mod export;
mod first_pass;
mod framed;
mod lapse;
mod opened;
mod patient;
mod places;
mod progress;
mod refusal;
mod second_pass;
mod stalled;
mod steps;
mod stream;

pub(crate) use compress::compress_whole;
pub(crate) use envelopes::rewritten;
pub(crate) use events::{BEFORE_THE_FIRST, EVENT_STREAM, events, refuse_events};
pub(crate) use export::{Delivery, export};
pub use first_pass::first_pass;
pub(crate) use opened::Opened;
pub(crate) use patient::{begun_within, kept_alive};
pub(crate) use places::Places;
pub(crate) use progress::with_progress;
pub(crate) use refusal::{BODY_UNREAD, Refusal};
pub use second_pass::SecondPass;
pub(crate) use stalled::holds_up_others;
pub(crate) use stream::{AdmittedRead, Lines, Source, lines, started};
