//! `index`, as a command, through a server, and by a rule.

use serde_json::json;

use super::Server;
use crate::support::{Sandbox, eventually};

#[test]
fn index_says_what_it_did_with_or_without_a_server() {
    for has_server in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.run("index").says(&["no store to index"]).ok();
        let _server = has_server.then(|| Server::start(&sandbox, ""));
        sandbox.fill("a", 3);
        sandbox.run("flush").ok();
        sandbox.run("index c").fails_with(&["no store named c"]);
        sandbox.run("index --drop").is_wrong_usage(&["STORE"]);

        let ran = sandbox.run("index --json");
        let built = ran.says(&["indexed a up to offset 30"]).json();
        let info = sandbox.info("a");
        assert_eq!(info["indexed"], 30);
        assert_eq!(built[0]["index_bytes"], info["index_bytes"]);
        assert_eq!(sandbox.info("a --bucket-only")["indexed"], 30);
        assert_eq!(sandbox.run("read a --where n=17").json(), json!({"n": 17}));

        sandbox.run("index a --drop").says(&["removed"]).ok();
        sandbox.run("index a --drop").says(&["had no index"]).ok();
        assert_eq!(sandbox.info("a")["index_bytes"], 0);
    }
}

#[test]
fn index_warns_once_of_a_damaged_object_with_or_without_a_server() {
    for has_server in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.fill("a", 3);
        std::fs::write(sandbox.object("a", 10), "not an object").unwrap();
        let _server = has_server.then(|| Server::start(&sandbox, ""));

        let ran = sandbox.run("index a --json");
        let key = "a/00000000000000000011-00000000000000000020";
        assert_eq!(ran.json()[0]["damaged_objects"], json!([key]));
        ran.says(&[key, "`bucketlog index a --drop`"]);
        assert_eq!(ran.stderr.matches("every search").count(), 1);
    }
}

#[test]
fn a_server_shows_the_lag_of_a_store_whose_rule_asks_for_an_index() {
    let mut sandbox = Sandbox::new();
    sandbox.write("rules.toml", "[[stores]]\nmatch = 'a'\nindex = true");
    sandbox.set([("BUCKETLOG_CONFIG", "rules.toml")]);
    sandbox.fill("a", 3);
    sandbox.fill("b", 5);
    let server = Server::start(&sandbox, "");
    let lags_by = |records: u64| {
        let metrics = server.metrics();
        assert!(!metrics.contains("index_lag_records{store=\"b\"}"));
        metrics.contains(&format!("index_lag_records{{store=\"a\"}} {records}\n"))
            && metrics.contains(&format!("index_max_lag_records {records}\n"))
    };
    eventually("the store is seen to lag", || lags_by(30));
    sandbox.run("index a").ok();
    eventually("the lag is gone", || lags_by(0));
    sandbox.run("index a --drop").says(&["built again"]).ok();
}
