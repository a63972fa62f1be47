//! Upgrading from release 0.2 and going back, as `docs/reference/upgrading.md` says.

use std::env;

use crate::{
    postgres::Database,
    serve::Server,
    support::{Sandbox, numbered},
};

/// The command of release 0.2, in the place of today's.
fn old(new: &Sandbox) -> Sandbox {
    let binary = env::var("BUCKETLOG_TEST_OLD_BINARY");
    new.with_program(binary.expect("use `cargo xtask compat data`"))
}

fn check_all_is_there(release: &Sandbox, open: u64) {
    assert_eq!(release.run("read s").ok(), numbered(0..20));
    assert_eq!(release.run("read open").ok(), numbered(0..open));
    let search = "read open --since 1h --until 0s --where n>=8 --before 12";
    assert_eq!(release.run(search).ok(), numbered(8..12));
    let info = release.info("s");
    assert!(info["closed"] == true && info["objects"] == 1, "{info}");
    assert_eq!(release.run("cursors open --json").json()[0]["offset"], 7);
    release.run("verify").ok();
}

/// `new` is set to a bucket and to where its buffer is. `elsewhere` is a new place for that.
fn upgrade_and_go_back(mut new: Sandbox, elsewhere: (&str, &str)) {
    let before = old(&new);
    before.fill("s", 2);
    before.fill("open", 1);
    for line in ["merge s", "close s", "cursors open --set c 7"] {
        before.run(line).ok();
    }
    before.pipe("push open --no-flush", numbered(10..15)).ok();

    check_all_is_there(&new, 15);
    new.write("rules.toml", "[[stores]]\nmatch = '*'\nretain = '1d'\n");
    let server = Server::start(&new, "--config rules.toml --flush-bytes 8");
    for n in 15..130 {
        let push = format!("push open --url http://{}", server.address);
        Sandbox::new().pipe(&push, numbered(n..n + 1)).ok();
    }
    assert_eq!(server.terminate(), Some(0));
    check_all_is_there(&new, 130);
    before.run("list").fails_with(&["version 3"]);

    new.set([elsewhere]);
    old(&new).run("recover").ok();
    check_all_is_there(&old(&new), 130);
}

fn on_a_directory_bucket() -> Sandbox {
    let mut new = Sandbox::new();
    let bucket = new.path("objects").display().to_string();
    new.set([("BUCKETLOG_BUCKET", bucket)]);
    new
}

#[test]
#[ignore = "needs release 0.2: cargo xtask compat data"]
fn a_directory_is_upgraded() {
    upgrade_and_go_back(on_a_directory_bucket(), ("BUCKETLOG_DIR", "last"));
}

#[test]
#[ignore = "needs release 0.2: cargo xtask compat data"]
fn an_s3_bucket_is_upgraded() {
    let (mut new, bucket) = (Sandbox::new(), env::var("BUCKETLOG_TEST_S3").unwrap());
    new.set(env::vars().filter(|(name, _)| name.starts_with("AWS_")));
    new.set([("BUCKETLOG_BUCKET", format!("{bucket}/upgrading"))]);
    upgrade_and_go_back(new, ("BUCKETLOG_DIR", "last"));
}

#[test]
#[ignore = "needs release 0.2: cargo xtask compat data"]
fn a_database_is_upgraded() {
    let last = Database::new("upgraded").url;
    let (mut new, first) = (on_a_directory_bucket(), Database::new("upgrading"));
    new.set([("BUCKETLOG_POSTGRES", &first.url)]);
    upgrade_and_go_back(new, ("BUCKETLOG_POSTGRES", &last));
}

#[test]
#[ignore = "needs release 0.2: cargo xtask compat data"]
fn an_old_node_goes_on_while_the_nodes_are_replaced() {
    let (mut new, database) = (on_a_directory_bucket(), Database::new("both"));
    new.set([("BUCKETLOG_POSTGRES", &database.url)]);
    let nodes = [old(&new), new.clone()].map(|node| Server::start(&node, "--flush-bytes 200"));
    let client = Sandbox::new();
    let on =
        |node: u64, line: &str| format!("{line} --url http://{}", nodes[node as usize % 2].address);
    for turn in 0..10 {
        let end = turn * 10 + 10;
        (client.pipe(&on(turn, "push s --no-flush"), numbered(turn * 10..end))).ok();
        let read = client.run(&on(turn + 1, "read s --until 0s"));
        assert_eq!(read.ok(), numbered(0..end));
    }
    new.run("verify").ok();
}
