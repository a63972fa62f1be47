//! Where AWS's directory buckets differ: sessions, checksums and listings.

use base64::prelude::{BASE64_STANDARD, Engine};
use bucketlog_types::Result;
use md5::{Digest, Md5};

use crate::{Bucket, Listed, MemoryBucket, Page};

pub(super) const SESSION_KEY: &str = "test-session-key";
const PAGE_KEYS: usize = 1000;

/// The reply to `CreateSession`.
pub(super) fn session() -> String {
    format!(
        "<CreateSessionResult><Credentials><AccessKeyId>{SESSION_KEY}</AccessKeyId>\
         <SecretAccessKey>secret</SecretAccessKey><SessionToken>token</SessionToken>\
         <Expiration>2200-01-01T00:00:00Z</Expiration></Credentials></CreateSessionResult>"
    )
}

pub(super) fn crc32(body: &[u8]) -> String {
    BASE64_STANDARD.encode(crc32fast::hash(body).to_be_bytes())
}

/// Lists in the order of the keys' hashes, across pages too. A page is named by its first hash.
pub(super) async fn list(
    objects: &MemoryBucket,
    prefix: &str,
    page: Option<String>,
) -> Result<Page> {
    let hash = |object: &Listed| BASE64_STANDARD.encode(Md5::digest(&object.key));
    let mut rest = objects.list_all(prefix).await?;
    rest.retain(|object| Some(hash(object)) >= page);
    rest.sort_by_cached_key(hash);
    let next = rest.get(PAGE_KEYS).map(hash);
    rest.truncate(PAGE_KEYS);
    Ok(Page::new(rest, next))
}
