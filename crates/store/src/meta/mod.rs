//! The objects under `_meta/`, in which the bucket says who writes it and which of its objects count.
//! This reads and encodes them. Only the fence puts them.

pub(crate) mod claim;
mod closed;
mod cursors;
mod envelope;
pub(crate) mod format;
pub(crate) mod intent;
mod store;

pub(crate) use cursors::CursorsMeta;
pub(crate) use store::StoreMeta;
