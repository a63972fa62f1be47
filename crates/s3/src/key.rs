//! Which keys are legal. One rule serves every bucket, so objects can be copied between kinds.

use std::path::{Component, Path};

use bucketlog_types::{Error, ErrorKind, Result};

use crate::MAX_DELETE_KEYS;

/// Whether `key` is legal. A legal key, taken as a path, stays below the folder it is joined to.
pub(crate) fn is_valid(key: &str) -> bool {
    key.split('/').all(|name| {
        !name.starts_with('.')
            && !name.contains(|c: char| c == '\\' || c.is_control())
            // Neither empty nor, on Windows, a drive.
            && matches!(Path::new(name).components().next(), Some(Component::Normal(_)))
    })
}

pub(crate) fn check(key: &str) -> Result<()> {
    if is_valid(key) {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::InvalidInput,
        format!(
            "{key:?} is not an object key; use names joined by single slashes, with no leading \
             dot, backslash or control character"
        ),
    ))
}

/// Checks a whole delete before any of it is done.
pub(crate) fn check_delete(keys: &[String]) -> Result<()> {
    if keys.len() > MAX_DELETE_KEYS {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!(
                "cannot delete {} objects at once; send at most {MAX_DELETE_KEYS}",
                keys.len()
            ),
        ));
    }
    keys.iter().try_for_each(|key| check(key))
}
