//! Refusals, and replies that stream records.

mod events;
mod export;
mod refusal;
mod stream;

pub(crate) use events::events;
pub(crate) use export::{Delivery, export};
pub(crate) use refusal::{BODY_UNREAD, Refusal};
pub(crate) use stream::{Lines, Reading, lines, lines_in, started};
