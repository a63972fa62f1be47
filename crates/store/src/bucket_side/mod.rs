//! What the bucket says of itself: who writes it, which stores it holds, and which objects count.

mod meta;
mod metered;
mod old_copy;
mod ownership;
mod store_meta;
pub(crate) mod survey;

pub(crate) use metered::Metered;
pub(crate) use ownership::{Ownership, check_unclaimed, is_claimed};
pub(crate) use store_meta::StoreMeta;
pub(crate) use survey::Survey;
