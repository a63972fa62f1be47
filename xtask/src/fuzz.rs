//! `cargo xtask fuzz`: runs the targets in `fuzz/`, one after another.

use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::tools;

const TARGETS: [&str; 7] = [
    "decoders", "records", "filter", "otlp", "replay", "damage", "slots",
];

pub fn run(arguments: &[String]) -> Result<()> {
    let (seconds, targets) = match arguments {
        [seconds] => (seconds, TARGETS.to_vec()),
        [seconds, target] => (seconds, vec![target.as_str()]),
        _ => bail!("usage: cargo xtask fuzz SECONDS [{}]", TARGETS.join("|")),
    };
    // To libFuzzer, 0 and anything that is not a number mean for ever.
    let seconds: std::num::NonZeroU32 = seconds.parse().context("SECONDS is 1 or more")?;
    tools::run(cargo_fuzz().arg("--version")).context(
        "this task needs `rustup toolchain install nightly` and `cargo install cargo-fuzz`",
    )?;
    for target in targets {
        tools::run(
            cargo_fuzz()
                .args(["run", "--codegen-units=16", target, "--"])
                .arg(format!("-max_total_time={seconds}"))
                .args(["-timeout=20", "-malloc_limit_mb=256", "-detect_leaks=0"])
                // Left to itself, libFuzzer spends a short run on inputs of a few bytes.
                .args(["-len_control=0", "-max_len=512", "-print_final_stats=1"]),
        )?;
    }
    Ok(())
}

fn cargo_fuzz() -> Command {
    let mut command = Command::new("rustup");
    command.args(["run", "nightly", "cargo", "fuzz"]);
    command.current_dir(tools::root()).env_remove("CARGO");
    command
}
