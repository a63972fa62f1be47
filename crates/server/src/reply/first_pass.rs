//! A table reads its records twice, in the server and in the command alike.

use bucketlog::Result;
use bucketlog_formats::Plan;
use futures_util::TryStreamExt;

use super::Lines;
use crate::Workers;

/// Gives a plan that is ready to start, and the records to write with it.
///
/// If the plan needs a first pass, that uses up `records`, and `again` must give the same ones.
///
/// # Errors
///
/// Those of the records, and of [`Plan::survey`].
pub async fn first_pass(
    mut plan: Plan,
    mut records: Lines,
    again: impl Future<Output = Result<Lines>>,
    workers: &Workers,
) -> Result<(Plan, Lines)> {
    if !plan.needs_first_pass() {
        return Ok((plan, records));
    }
    while let Some(lines) = records.try_next().await? {
        let survey = move || plan.survey(&lines).map(|()| plan);
        plan = workers.run(survey).await??;
    }
    drop(records);
    Ok((plan, again.await?))
}
