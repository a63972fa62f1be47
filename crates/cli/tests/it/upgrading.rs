//! What the command of release 0.1 has written takes every new feature, as `docs/upgrading.md` says.

use std::env;

use crate::{
    parquet::check_parquet,
    postgres::Database,
    serve::Server,
    support::{Sandbox, numbered},
};

const BY_NAME: &[&str] = &["format version 2"];

/// The command of release 0.1, in the place of today's.
fn old(new: &Sandbox) -> Sandbox {
    let binary = env::var("BUCKETLOG_TEST_OLD_BINARY");
    new.with_program(binary.expect("use `cargo xtask compat data`"))
}

/// Has 0.1 write the store `s` with two objects, and `open` with one and five buffered records.
fn write_with_the_old(new: &Sandbox) {
    let old = old(new);
    assert_eq!(old.run("--version").ok(), "bucketlog 0.1.0\n");
    old.fill("s", 2);
    old.fill("open", 1);
    old.pipe("push open --no-flush", numbered(10..15)).ok();
}

fn use_what_leaves_a_way_back(new: &Sandbox) {
    assert_eq!(new.run("read open").ok(), numbered(0..15));
    let search = "read open --since 1h --where n>=8 --before 12";
    assert_eq!(new.run(search).ok(), numbered(8..12));
    assert_eq!(new.run("read open --until 1h").ok(), "");
    assert_eq!(
        new.run("read open --desc --limit 1 --envelope").json()["offset"],
        14
    );
    check_parquet(new, "");

    new.write(
        "rules.toml",
        "[[stores]]\nmatch = 'open'\ncodec = 'zstd'\nretain = '1d'\n",
    );
    let token = new.run("token new t --stores open --rights append --save --config rules.toml");
    let server = Server::start(new, "--config rules.toml");
    let through = format!("--url http://{} --token {}", server.address, token.ok());
    Sandbox::new()
        .pipe(&format!("push open {through}"), numbered(15..20))
        .ok();
    assert_eq!(server.terminate(), Some(0));

    let old = old(new);
    old.pipe("push open --no-flush", numbered(20..25)).ok();
    assert_eq!(old.run("read open").ok(), numbered(0..25));
    old.run("verify").ok();
}

fn check_all_is_there(new: &Sandbox) {
    assert_eq!(new.run("read s").ok(), numbered(0..20));
    assert_eq!(new.run("read open").ok(), numbered(0..25));
    let info = new.info("s");
    assert!(info["closed"] == true && info["objects"] == 1, "{info}");
    let cursors = new.run("cursors open --json").json();
    assert_eq!(cursors[0]["offset"], 7);
    new.run("verify").ok();
}

/// `new` is set to a bucket and to where its buffer is. `elsewhere` is a new place for that.
fn take_every_feature(mut new: Sandbox, elsewhere: (&str, &str)) {
    write_with_the_old(&new);
    use_what_leaves_a_way_back(&new);

    assert_eq!(
        new.run("read open --cursor c --limit 7").ok(),
        numbered(0..7)
    );
    new.run("merge s").ok();
    new.run("close s").ok();
    new.run("flush").ok();
    check_all_is_there(&new);
    old(&new).run("list").fails_with(BY_NAME);

    let mut bare = new.without("BUCKETLOG_POSTGRES");
    bare.set([("BUCKETLOG_DIR", "cache")]);
    old(&bare).run("recover --dir back").fails_with(BY_NAME);
    assert_eq!(old(&bare).run("read s --bucket-only").ok(), numbered(0..20));

    bare.run("recover --buffer bucket").ok();
    let server = Server::start(&bare, "--buffer bucket");
    check_all_is_there(&bare);
    bare.pipe("push late --no-flush", numbered(0..3)).ok();
    drop(server);

    new.set([elsewhere]);
    new.run("recover").ok();
    check_all_is_there(&new);
    assert_eq!(new.run("read late").ok(), numbered(0..3));
}

fn on_a_directory_bucket() -> Sandbox {
    let mut new = Sandbox::new();
    let bucket = new.path("objects").display().to_string();
    new.set([("BUCKETLOG_BUCKET", bucket)]);
    new
}

#[test]
#[ignore = "needs release 0.1: cargo xtask compat data"]
fn a_directory_takes_every_feature() {
    take_every_feature(on_a_directory_bucket(), ("BUCKETLOG_DIR", "last"));
}

#[test]
#[ignore = "needs release 0.1: cargo xtask compat data"]
fn an_s3_bucket_takes_every_feature() {
    let (mut new, bucket) = (Sandbox::new(), env::var("BUCKETLOG_TEST_S3").unwrap());
    new.set(env::vars().filter(|(name, _)| name.starts_with("AWS_")));
    new.set([("BUCKETLOG_BUCKET", format!("{bucket}/upgrading"))]);
    take_every_feature(new, ("BUCKETLOG_DIR", "last"));
}

#[test]
#[ignore = "needs release 0.1: cargo xtask compat data"]
fn a_database_takes_every_feature() {
    let last = Database::new("upgraded").url;
    let (mut new, first) = (on_a_directory_bucket(), Database::new("upgrading"));
    new.set([("BUCKETLOG_POSTGRES", &first.url)]);
    take_every_feature(new, ("BUCKETLOG_POSTGRES", &last));
}

#[test]
#[ignore = "needs release 0.1: cargo xtask compat data"]
fn nodes_of_both_releases_share_a_database() {
    let (mut new, database) = (on_a_directory_bucket(), Database::new("both"));
    new.set([("BUCKETLOG_POSTGRES", &database.url)]);
    let nodes = [old(&new), new.clone()].map(|node| Server::start(&node, "--flush-bytes 200"));
    let client = Sandbox::new();
    let on =
        |node: u64, line: &str| format!("{line} --url http://{}", nodes[node as usize % 2].address);
    for turn in 0..10 {
        client
            .pipe(
                &on(turn, "push s --no-flush"),
                numbered(turn * 10..turn * 10 + 10),
            )
            .ok();
        assert_eq!(
            client.run(&on(turn + 1, "read s")).ok(),
            numbered(0..turn * 10 + 10)
        );
    }
    client.run(&on(1, "close s")).ok();
    client
        .pipe(&on(0, "push s --retry-for 1s"), "{}")
        .fails_with(BY_NAME);
    assert_eq!(client.run(&on(0, "read s")).ok(), numbered(0..100));
    new.run("verify").ok();
}

#[test]
#[ignore = "needs release 0.1: cargo xtask compat data"]
fn each_feature_with_no_way_back_is_refused_by_name() {
    for feature in [
        "cursors s --set c 1",
        "close s",
        "merge s",
        "recover --buffer bucket",
    ] {
        let new = on_a_directory_bucket();
        write_with_the_old(&new);
        new.run(feature).ok();
        let old = old(&new);
        if feature.starts_with("recover") {
            old.pipe("push s --dir other", "{}")
                .fails_with(&["another writer"]);
        } else {
            new.run("flush").ok();
            old.run("list").fails_with(BY_NAME);
        }
        old.run("recover --dir back").fails_with(BY_NAME);
        assert_eq!(new.run("read s --bucket-only").ok(), numbered(0..20));
    }
}
