//! Pushes over the network, against other servers that sync before they answer.

use anyhow::{Context, Result};

use crate::{
    bench::Bench,
    measure::{Contender, Role, race},
    report::{Report, Unit},
    servers::{Load, Postgres, Server, durable_streams, redis, stripped},
};

pub fn one_client(bench: &Bench, report: &mut Report) -> Result<()> {
    compare(
        bench,
        report,
        "HTTP push, 1 client",
        Load {
            clients: 1,
            batch: 1,
        },
        1.0,
    )
}

pub fn many_clients(bench: &Bench, report: &mut Report) -> Result<()> {
    compare(bench, report, "HTTP push, 64 clients", Load::MANY, 1.1)
}

pub fn bulk(bench: &Bench, report: &mut Report) -> Result<()> {
    let work = "HTTP push, 4 clients × 1,000 records, while persisting";
    compare(
        bench,
        report,
        work,
        Load {
            clients: 4,
            batch: 1000,
        },
        1.3,
    )
}

pub fn shared(bench: &Bench, report: &mut Report) -> Result<()> {
    let postgres = Postgres::start(bench)?;
    let through_postgres = |url: &str| {
        let bucket = bench.folder()?;
        let bucket = bucket.path().to_str().context("--scratch is not UTF-8")?;
        ours(bench, Load::MANY, &["--postgres", url, "--bucket", bucket])
    };
    let field = vec![
        Contender::ours(|| postgres.with_database(through_postgres)),
        Contender::new("INSERT", Role::Peer, || postgres.round(bench, Load::MANY)),
    ];
    report.race(
        "`--postgres`, 64 clients",
        Unit::Rate,
        2.0,
        &race(bench, field)?,
    );
    Ok(())
}

fn compare(bench: &Bench, report: &mut Report, work: &str, load: Load, target: f64) -> Result<()> {
    let mut field = vec![
        Contender::ours(|| ours(bench, load, &[])),
        Contender::new("durable-streams", Role::Peer, || {
            durable_streams::round(bench, load)
        }),
        Contender::new("Redis", Role::Peer, || redis::round(bench, load)),
        Contender::new("stripped server", Role::Reference, || {
            stripped::round(bench, load)
        }),
    ];
    if !bench.arguments.alone {
        let postgres = Postgres::start(bench)?;
        field.push(Contender::new("PostgreSQL", Role::Peer, move || {
            postgres.round(bench, load)
        }));
    }
    report.race(work, Unit::Rate, target, &race(bench, field)?);
    Ok(())
}

fn ours(bench: &Bench, load: Load, flags: &[&str]) -> Result<f64> {
    let folder = bench.folder()?;
    let server = Server::start(bench, folder.path(), flags)?;
    Ok(server.load(bench, load, bench.duration)?.rate)
}
