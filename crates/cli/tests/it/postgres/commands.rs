//! The commands, with a database in place of a directory.

use std::io::{BufRead, BufReader};

use super::{Database, variable};
use crate::support::{Sandbox, numbered};

#[test]
#[ignore = "needs PostgreSQL"]
fn each_command_works_and_none_makes_a_directory() {
    let (database, mut sandbox) = (Database::new("commands"), Sandbox::new());
    sandbox.set([("BUCKETLOG_POSTGRES", &database.url)]);
    assert_eq!(sandbox.run("list").ok(), "");
    sandbox.run("read a").fails_with(&["no store"]);
    assert!(database.query(r"\dn bucketlog").is_empty());

    sandbox
        .pipe("push a --bucket objects", numbered(0..10))
        .ok();
    let mut follower = sandbox.start("read a --offset 10 --follow");
    sandbox.pipe("push a", numbered(10..20)).ok();
    let followed = BufReader::new(follower.child().stdout.take().unwrap()).lines();
    assert!(
        followed
            .take(10)
            .map(Result::unwrap)
            .eq(numbered(10..20).lines())
    );
    drop(follower);

    sandbox.run("flush").ok();
    assert_eq!(
        sandbox.run("read a --offset 5 --limit 10").ok(),
        numbered(5..15)
    );
    assert_eq!(sandbox.info("a")["objects"], 2);
    assert!(sandbox.run("list").ok().contains("20"));
    sandbox.run("trim a --before 10").ok();
    assert_eq!(sandbox.run("read a").ok(), numbered(10..20));
    sandbox.run("verify").ok();
    sandbox.run("delete a --yes").ok();
    assert!(!sandbox.path("objects/a").exists());
    assert!(!sandbox.path("bucketlog-data").exists());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_embedded_installation_moves_over_with_flush_and_recover() {
    let (database, sandbox) = (Database::new("moving"), Sandbox::new());
    let shared = format!("--postgres {}", database.url);
    sandbox
        .pipe("push a --bucket objects", numbered(0..10))
        .ok();
    let too_early = sandbox.pipe(&format!("push a {shared} --bucket objects"), "{}");
    too_early.fails_with(&["another writer", "recover"]);

    sandbox.run("flush").ok();
    sandbox
        .run(&format!("recover {shared} --bucket objects"))
        .ok();
    sandbox
        .pipe(&format!("push a {shared}"), numbered(10..20))
        .ok();
    assert_eq!(
        sandbox.run(&format!("read a {shared}")).ok(),
        numbered(0..20)
    );
    sandbox.run(&format!("verify {shared}")).ok();
    sandbox.pipe("push a", "{}").fails_with(&["taken over"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_password_shows_in_neither_an_error_nor_the_help() {
    let (database, mut sandbox) = (Database::new("password"), Sandbox::new());
    sandbox.set([(
        "BUCKETLOG_POSTGRES",
        database.url.replace("secret", "secret2"),
    )]);
    let (refused, help) = (sandbox.run("list"), sandbox.run("list --help"));
    refused.fails_with(&["password authentication failed"]);
    assert!(!refused.stderr.contains("secret") && !help.ok().contains("secret"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_variables_of_libpq_secure_the_connection() {
    let (database, mut sandbox) = (Database::new("variables"), Sandbox::new());
    sandbox.set([
        ("BUCKETLOG_POSTGRES", database.url.as_str()),
        ("PGSSLMODE", "verify-full"),
    ]);
    sandbox.run("list").fails_with(&["UnknownIssuer"]);
    sandbox.set([("PGSSLROOTCERT", variable("BUCKETLOG_TEST_POSTGRES_CA"))]);
    assert_eq!(sandbox.run("list").ok(), "");
    sandbox.set([("PGCHANNELBINDING", "require")]);
    sandbox.run("list").fails_with(&["channel binding"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_worker_goes_on_where_it_stopped() {
    let (database, mut sandbox) = (Database::new("cursors"), Sandbox::new());
    sandbox.set([
        ("BUCKETLOG_POSTGRES", &*database.url),
        ("BUCKETLOG_BUCKET", "objects"),
    ]);
    crate::cursors::check_a_worker_goes_on_where_it_stopped(&sandbox);
}

#[cfg(feature = "parquet")]
#[test]
#[ignore = "needs PostgreSQL"]
fn parquet_is_exported_and_a_table_goes_on_from_what_the_bucket_alone_has_written() {
    let (database, sandbox) = (Database::new("parquet"), Sandbox::new());
    let shared = format!("--postgres {}", database.url);
    let push = format!("push s --bucket objects {shared}");
    sandbox.pipe(&push, numbered(0..10)).ok();
    sandbox
        .run("table s --to mixed --bucket-only --bucket objects")
        .ok();
    sandbox.pipe(&push, numbered(10..20)).ok();
    crate::parquet::check_parquet(&sandbox, &shared);
    let update = sandbox.run(&format!("table s --to mixed {shared}"));
    update.says(&["added 10 records"]).ok();
}

#[test]
#[ignore = "needs PostgreSQL"]
fn many_tiny_objects_merge_beside_a_writer_and_readers() {
    let (database, mut sandbox) = (Database::new("merging"), Sandbox::new());
    sandbox.set([("BUCKETLOG_POSTGRES", &database.url)]);
    crate::serve::merging::merge_under_load(&sandbox);
}
