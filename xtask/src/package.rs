//! `cargo xtask package`: packs the published crates and builds each from its package. Then it installs
//! the command from those packages, and runs the main job outside the checkout.
//!
//! It compiles the AWS SDK several times, so CI only packs.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::demo::SAMPLE;
use crate::tools::{self, cargo, root};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn run(arguments: &[String]) -> Result<()> {
    ensure!(arguments.is_empty(), "usage: cargo xtask package");
    let outside = tempfile::tempdir()?;
    // Cargo builds each crate against the others' packages, which it caches by their path and version.
    // Under a new path it cannot take those of an earlier run.
    let target = outside.path().join("target");
    fs::create_dir_all(root().join("target"))?;
    symlink(root().join("target"), &target)?;
    tools::run(command().arg("--target-dir").arg(target))?;
    let libraries = unpack(outside.path())?;
    let program = install(outside.path(), &libraries)?;
    try_main_job(outside.path(), &program)?;
    eprintln!("\nThe installed command read all records back byte for byte.");
    Ok(())
}

/// Packs every published crate.
pub fn command() -> Command {
    cargo("package --workspace --exclude xtask --exclude bucketlog-proof --locked --allow-dirty")
}

/// Unpacks this version's packages into `folder`, and gives the names of the libraries among them.
fn unpack(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for file in fs::read_dir(root().join("target/package"))? {
        let file = file?;
        let file_name = file.file_name().to_string_lossy().into_owned();
        if let Some(name) = file_name.strip_suffix(&format!("-{VERSION}.crate")) {
            let mut tar = Command::new("tar");
            tools::run(tar.arg("-xzf").arg(file.path()).current_dir(folder))?;
            names.push(name.to_owned());
        }
    }
    names.retain(|name| name != "bucketlog-cli");
    Ok(names)
}

/// Installs the command into `folder`, with the libraries there standing in for the registry's.
fn install(folder: &Path, libraries: &[String]) -> Result<PathBuf> {
    let mut install = cargo(&format!(
        "install --debug --locked --root . --path bucketlog-cli-{VERSION}"
    ));
    for name in libraries {
        let patch = format!("patch.crates-io.{name}.path='{name}-{VERSION}'");
        install.args(["--config", &patch]);
    }
    install.arg("--target-dir").arg(root().join("target"));
    tools::run(install.current_dir(folder))?;
    Ok(folder.join("bin/bucketlog"))
}

fn try_main_job(folder: &Path, program: &Path) -> Result<()> {
    let bucketlog = || {
        let mut command = Command::new(program);
        command.current_dir(folder).env_clear();
        command
    };
    let sample = root().join(SAMPLE);
    tools::run(bucketlog().args(["push", "quakes"]).arg(&sample))?;
    let read = bucketlog().args(["read", "quakes"]).output()?;
    ensure!(
        read.status.success() && read.stdout == fs::read(sample).context(SAMPLE)?,
        "the records did not come back as they were pushed"
    );
    Ok(())
}
