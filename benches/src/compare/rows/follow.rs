//! The time from a push to its arrival at followers.

use anyhow::Result;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::{
    bench::Bench,
    measure::{Contender, Role, race},
    report::{Report, Unit},
    servers::{Server, durable_streams},
};

pub fn one(bench: &Bench, report: &mut Report) -> Result<()> {
    compare(bench, report, "From a push to its 1 follower", 1)
}

pub fn many(bench: &Bench, report: &mut Report) -> Result<()> {
    // Each follower is an open file, here and in the servers, which inherit the limit.
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit)?;
    compare(
        bench,
        report,
        "From a push to the median of 1,000 followers",
        1000,
    )
}

fn compare(bench: &Bench, report: &mut Report, work: &str, count: usize) -> Result<()> {
    let ours = || {
        let folder = bench.folder()?;
        Server::start(bench, folder.path(), &[])?.delay_to_followers(bench, count)
    };
    let theirs = || durable_streams::delay_to_followers(bench, count);
    let field = vec![
        Contender::ours(|| ours().map(f64::recip)),
        Contender::new("durable-streams", Role::Peer, || theirs().map(f64::recip)),
    ];
    report.race(work, Unit::TimeOfRate, 1.0, &race(bench, field)?);
    Ok(())
}
