//! `cargo xtask compat`: holds today's crates and command against release 0.1, which it takes from git.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::minio::Minio;
use crate::postgres::Postgres;
use crate::tools::{self, cargo, root};

const RELEASE: &str = "28cc789";
/// The name of the release's tests among today's, and the beginning of its examples' names.
const GUEST: &str = "release_0_1";
/// Those with an API. The command has only its tests, and `proof` is not published.
const LIBRARIES: [&str; 9] = [
    "seglog",
    "types",
    "buffer",
    "reporting",
    "s3",
    "store",
    "formats",
    "postgres",
    "server",
];

/// The release's tests that pin what a later feature or fix had to change. Each is also among today's
/// tests, under the same name.
const OUTDATED: [&str; 7] = [
    // It expects `-o out.parquet` to be refused.
    "an_ending_that_the_file_would_belie_is_refused",
    // It looks in the help for "secret", which is in the flag `--jwt-secret`.
    "tokens_come_from_variables_and_show_in_no_log_or_help",
    // They walk all routes, and expect of `/readyz` and OTLP the refusals of the others.
    "every_route_needs_a_token_and_every_change_the_write_token",
    "without_a_token_another_site_can_neither_read_nor_write",
    // It counts deletes from the start, and old points in `_meta/` are now removed on the way.
    "more_objects_than_one_request_takes_go_in_batches",
    // It expects no second attempt after an expired token.
    "each_mistake_in_the_set_up_is_named_and_not_retried",
    // It waits to see the text of a private query.
    "nodes_and_followers_go_on_after_the_database_crashes",
];

/// They are now defined in `bucketlog-types`. cargo-semver-checks follows no re-export out of a crate,
/// so it takes them for missing. `store/tests/it/api.rs` holds them to their paths and fields.
const MOVED: [&str; 5] = [
    "enum bucketlog::Fault",
    "struct bucketlog::Finding",
    "struct bucketlog::StoreInfo",
    "struct bucketlog::Verification",
    "struct bucketlog_buffer::Inherited",
];

pub fn run(arguments: &[String]) -> Result<()> {
    let parts: &[fn(&Path) -> Result<()>] = match arguments {
        [] => &[programs, data, api],
        [part] if part == "programs" => &[programs],
        [part] if part == "data" => &[data],
        [part] if part == "api" => &[api],
        _ => bail!("usage: cargo xtask compat [programs|data|api]"),
    };
    let release = export()?;
    parts.iter().try_for_each(|part| part(&release))
}

/// Writes the release's files to a folder under `target`.
fn export() -> Result<PathBuf> {
    let folder = root().join("target").join(GUEST);
    fs::create_dir_all(&folder)?;
    let archive = folder.with_extension("tar");
    let mut git = Command::new("git");
    git.args(["archive", RELEASE, "--output"]).arg(&archive);
    tools::run(git.current_dir(root()))
        .context("this task needs the history: `git fetch --unshallow`")?;
    tools::run(
        Command::new("tar")
            .arg("-xf")
            .arg(archive)
            .current_dir(&folder),
    )?;
    Ok(folder)
}

/// Runs the release's tests and examples, unchanged, on today's crates and command.
fn programs(release: &Path) -> Result<()> {
    let mut guests = Guests::default();
    let mut examples = Vec::new();
    for name in LIBRARIES.into_iter().chain(["cli"]) {
        let [then, now] = [release, root()].map(|top| top.join("crates").join(name));
        let tests = files_in(&then.join("tests/it"))?;
        if !tests.is_empty() {
            guests.add(now.join("tests").join(GUEST), tests)?;
        }
        for (file, _) in files_in(&then.join("examples"))? {
            let stem = file.file_stem().unwrap_or_default().display();
            let example = format!("{GUEST}_{stem}");
            guests.add(
                now.join("examples").join(&example),
                vec![(file, "main.rs".into())],
            )?;
            examples.push(example);
        }
    }
    let (postgres, minio) = (Postgres::start()?, Minio::start()?);
    let mut tests = cargo(&format!(
        "test --workspace --no-fail-fast --test {GUEST} -- --include-ignored"
    ));
    tests.args(OUTDATED.into_iter().flat_map(|name| ["--skip", name]));
    tools::run(tests.envs(postgres.env()).envs(minio.env()))?;
    // `cargo run` takes one package, whose features would have much compiled again.
    tools::run(&mut cargo("build --workspace --examples"))?;
    let built = env::current_exe()?.with_file_name("examples");
    examples.iter().try_for_each(|example| {
        let scratch = tempfile::tempdir()?;
        let mut command = Command::new(built.join(example));
        if example.ends_with("_kv") {
            command.args(["map", "set", "colour", "green"]);
        }
        tools::run(command.current_dir(&scratch))
    })
}

/// The paths and names of what is in `folder`, if there is one.
fn files_in(folder: &Path) -> Result<Vec<(PathBuf, OsString)>> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries
        .map(|entry| Ok(entry.map(|entry| (entry.path(), entry.file_name()))?))
        .collect()
}

/// Has the release's own command write the data for the tests in `cli/tests/it/upgrading.rs`.
fn data(release: &Path) -> Result<()> {
    let mut build = cargo("build --locked --package bucketlog-cli --target-dir target");
    tools::run(build.current_dir(release))?;
    let binary = release.join("target/debug/bucketlog").display().to_string();
    let (postgres, minio) = (Postgres::start()?, Minio::start()?);
    let old = vec![("BUCKETLOG_TEST_OLD_BINARY", binary)];
    tools::run_ignored_tests("upgrading::", &[old, postgres.env(), minio.env()].concat())
}

/// Before 1.0 a new minor version may break anything, so the check is told to allow only additions.
fn api(release: &Path) -> Result<()> {
    tools::run(&mut cargo("semver-checks --version"))
        .context("this task needs `cargo install --locked cargo-semver-checks`")?;
    for name in LIBRARIES {
        let package = format!("bucketlog-{name}").replace("-store", "");
        let mut check = cargo("semver-checks --release-type minor --all-features --color never");
        check
            .args(["--package", &package, "--baseline-root"])
            .arg(release);
        let output = check.stderr(Stdio::inherit()).output()?;
        let report = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success() || names_only_moved(&report),
            "{package} breaks its API:\n{report}"
        );
    }
    Ok(())
}

fn names_only_moved(report: &str) -> bool {
    let lists = report.split("Failed in:\n").skip(1);
    let mut items = lists
        .flat_map(|list| list.lines().take_while(|line| !line.is_empty()))
        .peekable();
    let is_moved = |line: &str| {
        let missing = line.trim().split_once(", previously in file");
        missing.is_some_and(|(item, _)| MOVED.contains(&item))
    };
    items.peek().is_some() && items.all(is_moved)
}

/// The release's files in today's crates. Dropping it removes them.
#[derive(Default)]
struct Guests(Vec<PathBuf>);

impl Guests {
    /// Makes `folder`, and links each file there under the name that goes with it.
    fn add(&mut self, folder: PathBuf, files: Vec<(PathBuf, OsString)>) -> Result<()> {
        // An interrupted run leaves its folders.
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder)?;
        self.0.push(folder.clone());
        for (file, name) in files {
            symlink(file, folder.join(name))?;
        }
        Ok(())
    }
}

impl Drop for Guests {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|folder| drop(fs::remove_dir_all(folder)));
    }
}
