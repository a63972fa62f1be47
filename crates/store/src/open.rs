//! Putting the parts together, and taking them apart.

use std::{fmt, sync::Arc, time::Duration};

use bucketlog_buffer::Buffer;
use bucketlog_reporting::Reporting;
use bucketlog_s3::Bucket;
use bucketlog_types::{Clock, Error, ErrorKind, Result};

use crate::{
    Options,
    bucket_side::{Metered, Ownership},
    engine::Engine,
    read::Reads,
};

/// What a [`SequentialStore`](crate::SequentialStore) is made of.
#[derive(Clone)]
pub struct Parts {
    buffer: Arc<dyn Buffer>,
    reporting: Arc<dyn Reporting>,
    bucket: Arc<dyn Bucket>,
    clock: Arc<dyn Clock>,
    /// The name under which the buffer remembers the bucket.
    pub(crate) bucket_name: String,
}

impl Parts {
    /// The buffer and reporting belong together, and at the first write they claim the bucket.
    pub fn new(
        buffer: Arc<dyn Buffer>,
        reporting: Arc<dyn Reporting>,
        bucket: Arc<dyn Bucket>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self {
            bucket_name: bucket.address(),
            buffer,
            reporting,
            bucket,
            clock,
        }
    }
}

impl Engine {
    pub async fn assemble(parts: Parts, options: Options) -> Result<Arc<Self>> {
        options.check()?;
        let Parts {
            buffer,
            reporting,
            bucket,
            clock,
            bucket_name,
        } = parts;
        let writer = buffer.get_writer().await?;
        if reporting.bind(writer.id).await? != writer.id {
            return Err(Error::new(
                ErrorKind::Setup,
                "the reporting belongs to another buffer; put the matching one back, or remove it to have it rebuilt",
            ));
        }
        let bucket = Arc::new(Metered::new(bucket));
        Ok(Arc::new(Self {
            ownership: Ownership::new(writer, bucket_name)?,
            reads: Reads::new(buffer.clone(), bucket.clone(), options.max_read_memory),
            buffer,
            reporting,
            bucket,
            clock,
            options,
            tasks: Default::default(),
            jobs: Default::default(),
            upload_memory: Default::default(),
            cleared_for_upload: Default::default(),
            emptied: Default::default(),
        }))
    }

    pub async fn close(&self) -> Result<()> {
        self.tasks.finish().await;
        // The room comes back at the next opening if it does not now.
        self.reclaim().await.ok();
        let reporting = self.reporting.close().await;
        self.buffer.close().await.and(reporting)
    }

    pub async fn shutdown(self: &Arc<Self>, deadline: Duration) -> Result<()> {
        let flush = async {
            // A push that is acknowledged must not land behind the last flush.
            self.tasks.drain().await;
            self.flush_all().await
        };
        let flushed = tokio::time::timeout(deadline, flush).await;
        let flushed = flushed.unwrap_or_else(|_| {
            Err(Error::new(
                ErrorKind::Unavailable,
                "the bucket took too long",
            ))
        });
        self.tasks.abort();
        self.close().await?;
        flushed
            .map_err(|cause| cause.context("some records stay in the buffer, where they are safe"))
    }
}

impl fmt::Debug for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parts")
            .field("bucket", &self.bucket_name)
            .finish_non_exhaustive()
    }
}
