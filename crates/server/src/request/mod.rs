//! What a request asks for, and with which body.
//!
//! These are extractors and not middleware, so a push pays only for what it uses.

mod body;
mod body_limits;
mod encoding;
mod params;
mod read;
pub(crate) mod reading;

pub(crate) use body::{is_small_body, json_body, push, push_converted, small_body};
pub(crate) use body_limits::BodyLimits;
pub(crate) use params::{
    CursorInPath, InPath, LAST_EVENT_ID, Params, Query, comma_list, header_text,
};
pub(crate) use read::{Form, ReadRequest};
