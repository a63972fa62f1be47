//! The objects under `_meta/`, in which the bucket says who writes it and which of its objects count.
//! This reads and encodes them. Only the fence puts them.

pub(crate) mod claim;
mod envelope;
mod store;

pub(crate) use store::StoreMeta;
