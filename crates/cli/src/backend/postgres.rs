//! Stores whose buffer and reporting are in PostgreSQL.

use bucketlog::{BucketReader, Options, Parts, SequentialStore};

use crate::{
    failure::{Failure, Outcome},
    settings::Settings,
};

/// The parts for a writer. It creates the tables if need be.
pub async fn parts(url: &str, settings: &Settings) -> Outcome<Parts> {
    let bucket = settings.bucket.as_deref();
    connect(url, bucket, bucket.is_some())
        .await?
        .ok_or_else(|| {
            Failure::Usage(
                "this database has no bucket yet; name one that all nodes reach with --bucket"
                    .into(),
            )
        })
}

/// Opens the stores, or gives `None` and creates nothing if the database has never had any.
pub async fn open_existing(
    url: &str,
    settings: &Settings,
    options: Options,
) -> Outcome<Option<SequentialStore>> {
    let bucket = settings.bucket.as_deref();
    if let Some(parts) = connect(url, bucket, false).await? {
        return Ok(Some(SequentialStore::new(parts, options).await?));
    }
    if let Some(address) = bucket {
        BucketReader::open(address).await?.check_unclaimed().await?;
    }
    Ok(None)
}

/// Without `bucket`, it takes the one that the database has claimed.
#[cfg(feature = "postgres")]
async fn connect(url: &str, bucket: Option<&str>, create: bool) -> Outcome<Option<Parts>> {
    use std::sync::Arc;

    use bucketlog::{ErrorKind, SystemClock};
    use bucketlog_postgres::{ConnectOptions, Postgres};

    let database = match Postgres::connect_with(url, ConnectOptions::default().create(create)).await
    {
        Err(no_tables) if no_tables.kind() == ErrorKind::NotFound && !create => return Ok(None),
        database => database?,
    };
    let claimed = database.buffer().get_writer().await?.claim;
    let bucket = bucket.filter(|_| create || claimed.is_some());
    let Some(address) = bucket.or(claimed.as_ref().map(|claim| &*claim.bucket)) else {
        return Ok(None);
    };
    let bucket = bucketlog::bucket::open(address).await?;
    Ok(Some(Parts::new(
        database.buffer(),
        database.reporting(),
        bucket,
        Arc::new(SystemClock),
    )))
}

#[cfg(not(feature = "postgres"))]
async fn connect(_url: &str, _bucket: Option<&str>, _create: bool) -> Outcome<Option<Parts>> {
    let message = "this build has no PostgreSQL support; build it with the feature `postgres`";
    Err(Failure::Failed(message.into()))
}
