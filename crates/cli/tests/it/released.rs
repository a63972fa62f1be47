//! Today's command on what releases wrote. `fixtures/README.md` says how that was made.

use std::process::Command;

use crate::{
    serve::Server,
    support::{Sandbox, eventually},
};

/// A copy of a release's fixtures, whose `dir` is the commands' directory.
fn copy_of(release: &str) -> Sandbox {
    let fixtures = format!("{}/../../fixtures/{release}/.", env!("CARGO_MANIFEST_DIR"));
    let mut sandbox = Sandbox::new();
    let mut copy = Command::new("cp");
    copy.arg("-R").arg(fixtures).arg(sandbox.path(""));
    assert!(copy.status().unwrap().success());
    sandbox.set([("BUCKETLOG_DIR", "dir")]);
    sandbox
}

#[test]
fn the_stores_of_each_release_take_queries_counts_an_index_and_a_delta_table() {
    for (release, store, count) in [
        ("0.1", "events", 3230),
        ("0.2", "merged", 60),
        ("0.3", "timed", 101),
    ] {
        let sandbox = copy_of(release);
        sandbox.run(&format!("flush {store}")).ok();
        sandbox.run(&format!("index {store}")).ok();
        assert_eq!(sandbox.info(store)["indexed"], count);
        for place in ["", "--bucket-only"] {
            let found = sandbox.run(&format!(
                "read --stores {store}* -q n=7||n=9 -C 1 --fields n --format csv {place}"
            ));
            assert_eq!(found.ok(), "n\n6\n7\n8\n9\n10\n", "{release}");
            let counts = sandbox.run(&format!(
                "count {store} --by store --until 2100-01-01 --json {place}"
            ));
            assert_eq!(counts.json()["groups"][0]["count"], count, "{release}");
        }
        let table = sandbox.run(&format!("table {store} --to new --delta"));
        table.says(&[&format!("added {count} records")]);
        sandbox.run(&format!("verify {store}")).ok();
    }
}

#[test]
fn a_released_index_still_rules_records_out() {
    let found = copy_of("0.3").run("count indexed --where id=9e3779b97f4a7c15 --stats");
    assert_eq!(found.says(&["skipped 1620"]).ok(), "1\n");
}

#[test]
fn released_tables_go_on_after_their_last_record() {
    let sandbox = copy_of("0.3");
    for address in ["delta", "table"] {
        let update = format!("table tabled --to {address}");
        sandbox.run(&update).says(&["added 10 records"]);
        let retyped = sandbox.run(&format!("{update} --column n=double"));
        assert_ne!(retyped.status, Some(0));
    }
}

#[test]
fn a_server_keeps_to_the_released_tokens_and_shows_the_released_damage() {
    let sandbox = copy_of("0.3");
    let server = Server::start(&sandbox, "");
    assert_eq!(server.call("GET /v1/stores/timed", "", "").0, 401);
    let token = "Authorization: Bearer released\r\n";
    eventually("the damage shows", || {
        let (_, health) = server.call("GET /healthz", token, "");
        health["reason"]
            .as_str()
            .is_some_and(|reason| reason.contains("damaged/"))
    });
}
