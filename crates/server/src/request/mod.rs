//! Who is asking, for what, and with which body.
//!
//! These are extractors and not middleware, so a push pays only for what it uses. Every handler
//! that touches the store takes a [`MayRead`], a [`MayWrite`] or an `AdmittedRead` as its first argument.

mod access;
mod body;
mod budget;
mod encoding;
mod params;
mod read;
mod time;

pub(crate) use access::{Access, MayRead, MayWrite};
pub(crate) use body::{is_small_body, push, small_body};
pub(crate) use budget::{Budget, Share};
pub(crate) use params::{CursorInPath, InPath, Params, comma_list, header_text};
pub(crate) use read::ReadParams;
pub use read::ReadRequest;
pub use time::{Calendar, absolute_time};
