//! The name and prefix in an `s3://` address.

use std::fmt;

use bucketlog_types::Result;

use crate::address::{invalid, split_scheme};
use crate::key;

pub(super) struct Location {
    pub name: String,
    /// Empty, or ends in a slash, so that the prefix `a` never reaches into `ab`.
    prefix: String,
}

impl Location {
    /// The messages do not repeat the address: people do put credentials in one.
    pub fn parse(address: &str) -> Result<Self> {
        let (_, rest) = split_scheme(address)
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))
            .ok_or_else(|| invalid("an S3 address begins with s3://; use s3://NAME/PREFIX"))?;
        let (name, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let legal = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || !name.chars().all(legal) {
            return Err(invalid(
                "the NAME in s3://NAME/PREFIX must be a bucket's name, of letters, digits, dots \
                 and hyphens; a server goes in AWS_ENDPOINT_URL and keys in AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY",
            ));
        }
        let prefix = match prefix.trim_end_matches('/') {
            "" => String::new(),
            prefix if key::is_valid(prefix) => format!("{prefix}/"),
            _ => {
                return Err(invalid(
                    "the PREFIX in s3://NAME/PREFIX must be names joined by single slashes, with \
                     no leading dot, backslash or control character",
                ));
            }
        };
        let name = name.to_owned();
        Ok(Self { name, prefix })
    }

    /// What the server calls `key`.
    pub fn full(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    /// What we call the server's key, unless it is none of ours, such as a console's folder marker.
    pub fn relative<'a>(&self, full: &'a str) -> Option<&'a str> {
        full.strip_prefix(&self.prefix)
            .filter(|key| key::is_valid(key))
    }

    /// What to ask the server for, so as to get at least the keys that begin with `prefix`.
    ///
    /// A directory bucket takes only a prefix that ends in a slash, or none.
    pub fn listing_prefix(&self, prefix: &str) -> Option<String> {
        let full = self.full(prefix);
        if !self.is_express() {
            return Some(full);
        }
        full.rsplit_once('/')
            .map(|(folder, _)| format!("{folder}/"))
    }

    /// Whether this is one of AWS's directory buckets, or an access point to one.
    pub fn is_express(&self) -> bool {
        self.name.ends_with("--x-s3") || self.name.ends_with("--xa-s3")
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.prefix.strip_suffix('/') {
            Some(prefix) => write!(f, "s3://{}/{prefix}", self.name),
            None => write!(f, "s3://{}", self.name),
        }
    }
}
