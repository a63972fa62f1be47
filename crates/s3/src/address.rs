//! From an address, as a person types it, to a bucket.

use std::sync::Arc;

use bucketlog_types::{Error, ErrorKind, Result};

use crate::{Bucket, DirectoryBucket};

/// Opens the bucket at `s3://NAME`, `s3://NAME/PREFIX` or a directory's path.
///
/// It makes no request and touches no file. For S3, the region, credentials and endpoint are
/// looked up in the usual AWS sources at the first request.
///
/// # Errors
///
/// `InvalidInput` for an address of another form, and `Setup` for S3 without the feature `aws`.
pub async fn open(address: &str) -> Result<Arc<dyn Bucket>> {
    match split_scheme(address) {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("s3") => open_s3(address),
        // Only the scheme is repeated, as the rest of a URL may hold a password.
        Some((scheme, _)) => Err(invalid(&format!(
            "a bucket's address cannot begin with {:?}; use s3://NAME/PREFIX or a directory's \
             path, and name another server in AWS_ENDPOINT_URL",
            format!("{scheme}://")
        ))),
        None if address
            .get(..3)
            .is_some_and(|start| start.eq_ignore_ascii_case("s3:")) =>
        {
            Err(invalid(
                "an S3 address needs two slashes; use s3://NAME/PREFIX",
            ))
        }
        None if address.trim().is_empty() => Err(invalid(
            "the bucket's address is empty; use s3://NAME/PREFIX or a directory's path",
        )),
        None => Ok(Arc::new(DirectoryBucket::new(address))),
    }
}

pub(crate) fn split_scheme(address: &str) -> Option<(&str, &str)> {
    address
        .split_once("://")
        .filter(|(scheme, _)| !scheme.contains('/'))
}

pub(crate) fn invalid(message: &str) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}

#[cfg(feature = "aws")]
fn open_s3(address: &str) -> Result<Arc<dyn Bucket>> {
    Ok(Arc::new(crate::S3Bucket::builder(address).build()?))
}

#[cfg(not(feature = "aws"))]
fn open_s3(_address: &str) -> Result<Arc<dyn Bucket>> {
    Err(Error::new(
        ErrorKind::Setup,
        "this build cannot reach S3; build it with the feature `aws`, or use a directory's path",
    ))
}
