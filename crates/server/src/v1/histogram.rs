//! Counts of a store's records over time.

use axum::{Json, extract::State};
use bucketlog::{Clock, Histogram, HistogramOptions, SystemClock};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::{
    app::Shared,
    reply::Refusal,
    request::{Calendar, InPath, Params},
};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Stretches {
    /// Counts the records pushed at this time or later, written as for a read. By default, from the oldest.
    since: Option<String>,
    /// Counts the records pushed before this time. By default, up to the newest.
    until: Option<String>,
    /// Gives at most this many stretches: 2 to 1,000, and 60 by default.
    bins: Option<usize>,
}

/// How many records were pushed in each of some equal stretches of time.
#[derive(ToSchema)]
#[schema(as = Histogram)]
#[expect(dead_code, reason = "only its schema is used")]
struct Described {
    /// When the first stretch begins, in milliseconds since 1970.
    start: u64,
    /// The length of each stretch.
    step_ms: u64,
    /// The records of each stretch, oldest first.
    counts: Vec<u64>,
    /// How many records were spread evenly between two known times. With 0, the counts are exact.
    estimated: u64,
}

/// Count a store's records over time
///
/// It asks a bounded number of indexes, and decodes no record.
#[utoipa::path(get, path = "/v1/stores/{store}/histogram", params(InPath, Stretches),
    responses((status = 200, description = "The counts.", body = Described)))]
pub(crate) async fn histogram(
    State(app): Shared,
    InPath { store }: InPath,
    Params(wanted): Params<Stretches>,
) -> Result<Json<Histogram>, Refusal> {
    let calendar = Calendar::utc(SystemClock.now());
    let mut options =
        (wanted.bins.into_iter()).fold(HistogramOptions::default(), HistogramOptions::bins);
    if let Some(time) = wanted.since {
        options = options.since(calendar.parse(&time)?);
    }
    if let Some(time) = wanted.until {
        options = options.until(calendar.parse(&time)?);
    }
    Ok(Json(app.store.histogram(&store, options).await?))
}
