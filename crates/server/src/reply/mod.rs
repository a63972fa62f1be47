//! Refusals, and replies that stream records.

mod compress;
mod events;
mod export;
mod first_pass;
mod refusal;
mod second_pass;
mod stalled;
mod steps;
mod stream;

pub(crate) use compress::compress_whole;
pub(crate) use events::{EVENT_STREAM, events, refuse_events};
pub(crate) use export::{Delivery, export};
pub use first_pass::first_pass;
pub(crate) use refusal::{BODY_UNREAD, Refusal};
pub use second_pass::SecondPass;
pub(crate) use stalled::holds_up_others;
pub(crate) use stream::{AdmittedRead, Lines, Source, lines, started};
