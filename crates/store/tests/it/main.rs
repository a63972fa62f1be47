//! The store, driven as a user would drive it.

#![allow(clippy::unwrap_used)]

mod api;
