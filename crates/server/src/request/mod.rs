//! Who is asking, for what, and with which body.
//!
//! These are extractors and not middleware, so a push pays only for what it uses. Every handler
//! that touches the store takes a [`Reader`], a [`Writer`] or a `Reading` as its first argument.

mod access;
mod body;
mod budget;
mod encoding;
mod params;
mod read;

pub(crate) use access::{Access, Reader, Writer};
pub(crate) use body::push;
pub(crate) use budget::{Budget, Share};
pub(crate) use params::{InPath, Params, comma_list, header_text};
pub use read::ReadRequest;
