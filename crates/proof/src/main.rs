//! The program behind `cargo xtask simulate`, `threads`, `kill`, `power-cut` and `full-disk`.

use std::{env::current_exe as program, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use bucketlog_proof::{
    Tally, real,
    simulation::{Blow, Case, Run, run_all},
    threaded::{Backend, Check},
};

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match run(&Vec::from_iter(arguments.iter().map(String::as_str))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    match *arguments {
        ["simulate", ref options @ ..] => simulate(options),
        ["threads", seconds] => threads(Duration::from_secs(number(seconds)?)),
        ["kill", kills] => print(real::kill(&program()?, &s3_bucket()?, number(kills)?)?),
        ["power-cut", cuts] => print(real::power_cut(&program()?, number(cuts)?)?),
        ["full-disk"] => print(real::full_disk()?),
        ["victim", dir, bucket, round] => real::victim(dir.as_ref(), bucket, number(round)?),
        _ => bail!("run this through `cargo xtask`"),
    }
}

/// Gives half of the time to each backend.
fn threads(time: Duration) -> Result<()> {
    let url = std::env::var("BUCKETLOG_TEST_POSTGRES")
        .context("run this through `cargo xtask threads`")?;
    for (name, backend) in [
        ("a directory", Backend::Directory),
        ("PostgreSQL", Backend::Postgres(url)),
    ] {
        println!("on {name}:");
        let check = Check {
            backend,
            rounds: 1,
            time: time / 2,
            racy_delete: false,
        };
        print(check.finish()?)?;
    }
    Ok(())
}

fn s3_bucket() -> Result<String> {
    std::env::var("BUCKETLOG_TEST_S3").context("run this through `cargo xtask kill`")
}

fn print(tally: Tally) -> Result<()> {
    println!("{tally}nothing was lost");
    Ok(())
}

fn simulate(options: &[&str]) -> Result<()> {
    let (options, seeded, struck): (_, fn(_) -> _, fn(_, _) -> _) = match options {
        ["--diskless", rest @ ..] => (rest, Case::DisklessSeed, Case::DisklessSweep),
        _ => (options, Case::Seed, Case::Sweep),
    };
    let seeds = |first: u64, count: u64| (first..first.saturating_add(count)).map(seeded);
    let cases = match *options {
        ["--seeds", count] => seeds(0, number(count)?).collect(),
        ["--seeds", count, "--from", first] => seeds(number(first)?, number(count)?).collect(),
        ["--sweep"] => Case::whole_sweep(struck)?,
        ["--seed", seed] => return replay(seeded(number(seed)?)),
        ["--call", call, "--blow", name] => {
            let blow = (Blow::ALL
                .into_iter()
                .find(|blow| format!("{blow:?}") == name))
            .with_context(|| format!("{name} is not one of {:?}", Blow::ALL))?;
            return replay(struck(number(call)?, blow));
        }
        _ => bail!(
            "usage: cargo xtask simulate [--diskless] --seeds COUNT [--from SEED] | --sweep | --seed SEED | --call N --blow BLOW"
        ),
    };
    println!("{}{} runs lost nothing", run_all(&cases)?, cases.len());
    Ok(())
}

fn replay(case: Case) -> Result<()> {
    let report = Run::new(case).verbose().finish()?;
    println!("{}digest {:016x}", report.tally, report.digest);
    Ok(())
}

fn number(text: &str) -> Result<u64> {
    (text.parse()).with_context(|| format!("{text:?} is not a whole number"))
}
