//! The names of stores and cursors.

use std::{fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorKind, limits::MAX_NAME_BYTES};

/// A store's name: 1 to 128 of `a-z 0-9 . _ -`, beginning with a letter or digit.
///
/// Such a name is safe as it stands in an object key, a URL and a path, also on a file system that
/// ignores case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct StoreName(Arc<str>);

impl StoreName {
    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for StoreName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::checked(name, "store")
    }
}

impl StoreName {
    /// Other things are named by the same rule. `what` says which, for the refusal.
    fn checked(name: &str, what: &str) -> Result<Self, Error> {
        let may_begin = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
        let may_follow = |c: char| may_begin(c) || matches!(c, '.' | '_' | '-');
        if name.len() <= MAX_NAME_BYTES
            && name.starts_with(may_begin)
            && name.chars().all(may_follow)
        {
            return Ok(Self(name.into()));
        }
        // A URL in a name's place has lost its flag, and may hold a password.
        let shown = name
            .find("://")
            .map_or(name, |scheme_end| &name[..scheme_end + 3]);
        let shown: String = shown.chars().take(MAX_NAME_BYTES + 1).collect();
        Err(Error::new(
            ErrorKind::InvalidInput,
            format!(
                "{shown:?} is not a {what} name: use 1 to {MAX_NAME_BYTES} of a-z 0-9 . _ -, \
                 beginning with a letter or digit"
            ),
        ))
    }
}

impl TryFrom<String> for StoreName {
    type Error = Error;

    fn try_from(name: String) -> Result<Self, Error> {
        name.parse()
    }
}

impl Deref for StoreName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for StoreName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for StoreName {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0)
    }
}

/// A cursor's name, which is spelt like a [store's](StoreName).
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CursorName(StoreName);

impl FromStr for CursorName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        StoreName::checked(name, "cursor").map(Self)
    }
}

impl Deref for CursorName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for CursorName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_in_place_of_a_name_is_not_quoted_whole() {
        let error = "postgres://u:secret@h".parse::<StoreName>().unwrap_err();
        assert!(
            error.to_string().starts_with("\"postgres://\" is not"),
            "{error}"
        );
    }

    #[test]
    fn only_names_that_are_safe_as_keys_and_paths_pass() {
        for good in ["a", "0", "a.b_c-d", &"x".repeat(128)] {
            assert_eq!(good.parse::<StoreName>().unwrap().as_str(), good);
        }
        for bad in [
            "",
            "A",
            "_meta",
            "..",
            "-a",
            "a/b",
            "a b",
            "é",
            "a\n",
            &"x".repeat(129),
        ] {
            let error = bad.parse::<StoreName>().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(!error.to_string().contains('\n'));
        }
    }
}
