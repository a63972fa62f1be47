//! `cargo xtask demo`: the main job on the sample records, in a directory that is removed afterwards.

use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::tools::{self, cargo, root};

pub const SAMPLE: &str = "examples/earthquakes.jsonl";

/// The second push stays in the buffer, so the read goes from an object on into it.
const STEPS: &[&str] = &[
    "push quakes SAMPLE --flush-bytes 32KiB",
    "push quakes SAMPLE --no-flush",
    "list",
    "info quakes --objects",
    "read quakes --offset 98 --limit 4 --format csv --flatten --fields id,properties.mag,properties.place",
];

pub fn run(arguments: &[String]) -> Result<()> {
    ensure!(arguments.is_empty(), "usage: cargo xtask demo");
    // The demo's bucket is a directory, so it need not wait for the AWS SDK to build.
    let package = "--package bucketlog-cli --no-default-features";
    tools::run(&mut cargo(&format!("build {package}")))?;
    let dir = tempfile::tempdir()?;
    let bucketlog = |step: &str| {
        let mut command = cargo(&format!("run --quiet {package} -- {step}"));
        // Whatever bucket or server the user's variables name, the demo stays in its own directory.
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("BUCKETLOG_"))
        {
            command.env_remove(name);
        }
        command.env("BUCKETLOG_DIR", dir.path());
        command
    };
    for step in STEPS {
        let step = step.replace("SAMPLE", SAMPLE);
        eprintln!("\n$ bucketlog {step}");
        ensure!(bucketlog(&step).status()?.success(), "that step failed");
    }

    let sample = fs::read(root().join(SAMPLE)).context(SAMPLE)?;
    let read = bucketlog("read quakes").output()?;
    ensure!(
        read.stdout == sample.repeat(2),
        "the records did not come back as they were pushed"
    );
    eprintln!("\nAll records read back byte for byte.");
    Ok(())
}
