//! Refusals, and replies that stream records.

mod events;
mod export;
mod first_pass;
mod refusal;
mod stalled;
mod stream;

pub(crate) use events::{EVENT_STREAM, events, refuse_events};
pub(crate) use export::{Delivery, export};
pub use first_pass::first_pass;
pub(crate) use refusal::{BODY_UNREAD, Refusal};
pub(crate) use stalled::holds_up_others;
pub(crate) use stream::{AdmittedRead, Lines, Source, lines, started};
