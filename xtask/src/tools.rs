//! Finding and running the programs that tasks need.

use std::env;
use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// The top of the repository.
pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// A cargo command at the top of the repository, from arguments split at spaces.
pub fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command.args(arguments.split(' ')).current_dir(root());
    // `cargo run` sets these for xtask. Some build scripts, such as ring's, watch them, so passing
    // them on would rebuild everything above those whenever cargo is next run by hand.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(name);
        }
    }
    command
}

/// Runs a command to its end, and fails if it does.
pub fn run(command: &mut Command) -> Result<()> {
    let line = announce(command);
    let status = command
        .status()
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` failed ({status})");
    Ok(())
}

/// Runs the ignored tests whose names contain `filter`, and fails if there are none.
///
/// They are built just as by `cargo test --workspace`, so nothing is built twice.
pub fn run_ignored_tests(filter: &str, variables: &[(&str, String)]) -> Result<()> {
    let mut command = cargo("test --workspace --tests -- --ignored");
    command.arg(filter).envs(variables.iter().cloned());
    let line = announce(&command);
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut any_ran = false;
    for output in BufReader::new(child.stdout.take().context("no output")?).split(b'\n') {
        let output = String::from_utf8_lossy(&output?).into_owned();
        any_ran |= output.starts_with("running ") && output != "running 0 tests";
        println!("{output}");
    }
    let status = child.wait()?;
    ensure!(status.success(), "`{line}` failed ({status})");
    ensure!(any_ran, "no ignored test has `{filter}` in its name");
    Ok(())
}

/// Finds `program` on PATH, or else installs conda-forge's `package` under `target/tools`.
pub fn find_or_install(program: &str, package: &str) -> Result<PathBuf> {
    if let Some(found) = on_path(program) {
        return Ok(found);
    }
    let prefix = root().join("target/tools").join(package);
    let installed = prefix.join("bin").join(program);
    if !installed.is_file() {
        let micromamba = on_path("micromamba").with_context(|| {
            format!(
                "`{program}` is not on PATH; put it there (conda-forge has it as `{package}`), or \
                 install micromamba and this task will fetch it"
            )
        })?;
        run(Command::new(micromamba)
            .args([
                "create",
                "--yes",
                "--quiet",
                "--channel",
                "conda-forge",
                "--prefix",
            ])
            .arg(prefix)
            .arg(package))?;
    }
    Ok(installed)
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port())
}

/// Where `program` is on PATH.
pub fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?)
        .map(|folder| folder.join(format!("{program}{}", env::consts::EXE_SUFFIX)))
        .find(|path| path.is_file())
}

fn announce(command: &Command) -> String {
    let program = Path::new(command.get_program()).file_name();
    let words = program.into_iter().chain(command.get_args());
    let line = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
    eprintln!("$ {line}");
    line
}
