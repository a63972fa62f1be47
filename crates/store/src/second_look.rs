//! Telling an object that is lost from one that a merge has replaced.

use bucketlog_types::{Error, ErrorKind};

/// A merge removes objects that a reader has already listed. So after meeting damage a reader lists
/// them again, and believes only what it meets twice in a row. Each merge can cause one more look.
#[derive(Default)]
pub(crate) struct SecondLook {
    last: Option<Error>,
}

impl SecondLook {
    pub fn is_needed_after(&mut self, cause: &Error) -> bool {
        cause.kind() == ErrorKind::Damaged
            && self.last.replace(cause.clone()).as_ref() != Some(cause)
    }
}
