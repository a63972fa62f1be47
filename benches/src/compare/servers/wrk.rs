//! HTTP load. Every server gets the same bodies: an object, or an array of them.

use std::{fs, process::Command, time::Duration};

use anyhow::{Context, Result, ensure};

use super::Load;
use crate::{bench::Bench, process};

pub struct Outcome {
    pub answered: u64,
    /// Records a second.
    pub rate: f64,
    /// A request's median time and its 99th percentile, in seconds.
    pub median: f64,
    pub slowest_percent: f64,
}

/// Posts to `url` for `duration`, and fails if any request does.
pub fn post(bench: &Bench, url: &str, load: Load, duration: Duration) -> Result<Outcome> {
    let folder = bench.folder()?;
    let (script, bodies) = (folder.path().join("wrk.lua"), folder.path().join("bodies"));
    let body = |records: &Vec<&str>| match records[..] {
        [record] => format!("{record}\n"),
        _ => format!("[{}]\n", records.join(",")),
    };
    let batches = bench.data.batches(load.batch as usize);
    fs::write(&bodies, String::from_iter(batches.iter().map(body)))?;
    fs::write(&script, include_str!("wrk.lua"))?;
    let output = process::output(
        Command::new("wrk")
            .args(["--threads", "1", "--timeout", "10s", "--script"])
            .arg(script)
            .args(["--connections", &load.clients.to_string()])
            .args(["--duration", &duration.as_secs().to_string()])
            .args([url, "--"])
            .arg(bodies),
    )?;
    let [answered, failed, elapsed, median, slowest_percent]: [u64; 5] =
        serde_json::from_str(output.lines().last().unwrap_or_default())
            .with_context(|| format!("wrk printed: {output}"))?;
    ensure!(failed == 0, "{failed} requests failed: {output}");
    let seconds = |microseconds| microseconds as f64 / 1e6;
    Ok(Outcome {
        answered,
        rate: (answered * load.batch) as f64 / seconds(elapsed),
        median: seconds(median),
        slowest_percent: seconds(slowest_percent),
    })
}
