//! Help, flags and variables.

use crate::support::{Running, Sandbox, numbered};

/// The subcommands of `command` at any depth, each with the words that lead to it.
fn subcommands(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let help = sandbox.run(format!("{command} --help").trim());
    let lines = help.ok().lines();
    let listed = lines.skip_while(|line| *line != "Commands:").skip(1);
    listed
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .map(|name| format!("{command} {name}").trim().to_owned())
        .flat_map(|name| [subcommands(sandbox, &name), vec![name]].concat())
        .collect()
}

#[test]
fn every_subcommand_has_an_example_in_its_help() {
    let sandbox = Sandbox::new();
    let names = subcommands(&sandbox, "");
    assert!(names.contains(&"log repair".to_owned()), "{names:?}");
    for name in names {
        let help = sandbox.run(&format!("{name} --help"));
        let (_, example) = help.ok().split_once("\nExample").expect(&name);
        assert!(example.contains(&format!("bucketlog {name}")), "{name}");
    }
}

#[test]
fn it_tells_its_version_and_completes_in_shells() {
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.run("--version").ok(),
        concat!("bucketlog ", env!("CARGO_PKG_VERSION"), "\n")
    );
    assert!(
        sandbox
            .run("completions bash")
            .ok()
            .contains("--expect-offset")
    );
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    for (line, says) in [
        ("", "Usage"),
        ("read", "<STORE>"),
        ("read s --offset 1 --last 1", "--last"),
        (
            "read s --format pdf",
            "jsonl, json, csv or xlsx, or parquet for typed columns",
        ),
        ("read s --format csv --follow", "give fields"),
        ("trim s", "--before"),
        ("trim s --older-than 30", "30d"),
        ("push s --flush-bytes lots", "16MiB"),
        ("push s --max-buffer 0", "more than 0"),
        ("push s --codec gzip", "snappy or zstd"),
        ("list --bucket-only", "--bucket"),
    ] {
        sandbox.run(line).is_wrong_usage(&[says]);
    }
}

#[test]
fn a_flag_wins_over_its_variable_before_or_after_the_subcommand() {
    let mut sandbox = Sandbox::new();
    sandbox.set([
        ("BUCKETLOG_DIR", "by-variable"),
        ("BUCKETLOG_BUCKET_ONLY", "false"),
    ]);
    sandbox.pipe("push s", numbered(0..1)).ok();
    sandbox.pipe("--dir by-flag push s", numbered(1..2)).ok();
    assert_eq!(sandbox.run("read s --dir by-variable").ok(), numbered(0..1));
    assert_eq!(sandbox.run("read s --dir by-flag").ok(), numbered(1..2));
}

#[test]
fn an_error_stays_one_line_whatever_a_file_is_called() {
    let sandbox = Sandbox::new();
    Running::spawn(sandbox.command("push s").arg("two\nlines"))
        .wait()
        .fails_with(&["two\\nlines"]);
}

#[test]
fn help_shows_no_secret_from_a_variable() {
    let mut sandbox = Sandbox::new();
    let secrets = ["POSTGRES", "URL", "TOKEN", "WRITE_TOKEN", "READ_TOKEN"];
    sandbox.set(secrets.map(|name| (format!("BUCKETLOG_{name}"), "hunter2")));
    let help = sandbox.run("serve --help");
    assert!(help.ok().contains("BUCKETLOG_POSTGRES") && !help.stdout.contains("hunter2"));
}

#[test]
fn a_url_in_place_of_a_directory_names_its_flag_and_makes_no_folder() {
    let sandbox = Sandbox::new();
    for (line, flag) in [
        ("push events --dir s3://logs/x", "--bucket"),
        ("list --dir http://localhost:7430", "--url"),
        ("recover --dir s3://logs/x", "--bucket"),
        ("log append s3://logs/x", "--bucket"),
    ] {
        sandbox.pipe(line, "{}").fails_with(&[flag]);
    }
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}
