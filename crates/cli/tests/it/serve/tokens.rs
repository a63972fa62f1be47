use std::fs;

use super::{Server, log};
use crate::support::{Sandbox, eventually, numbered};

const CONFIG: &str = "bucketlog-data/bucketlog.toml";

fn save(sandbox: &Sandbox, arguments: &str) -> String {
    let saved = sandbox.run(&format!("token new {arguments} --save"));
    saved.ok().trim_end().to_owned()
}

fn status(server: &Server, token: &str) -> u16 {
    server
        .call(&format!("GET /v1/limits?token={token}"), "", "")
        .0
}

#[test]
fn a_token_for_some_stores_works_with_the_command_until_it_is_removed() {
    let sandbox = Sandbox::new();
    let writer = save(&sandbox, "writer --stores shop-*,audit --rights append");
    let server = Server::start(&sandbox, "");
    sandbox.pipe("push other", "{}").ok();
    let with =
        |token: &str, line: &str| format!("{line} --url http://{} --token {token}", server.address);
    sandbox
        .pipe(&with(&writer, "push shop-1"), numbered(0..3))
        .ok();
    sandbox
        .pipe(&with(&writer, "push other"), "{}")
        .fails_with(&["not for that store"]);
    sandbox
        .run(&with(&writer, "read shop-1"))
        .fails_with(&["`read`"]);
    sandbox
        .run(&with(&writer, "delete audit --yes"))
        .fails_with(&["`admin`"]);

    let reader = save(&sandbox, "reader --stores shop-* --rights read,cursor");
    eventually("the new token counts", || status(&server, &reader) == 200);
    assert_eq!(
        sandbox.run(&with(&reader, "read shop-1 --cursor c")).ok(),
        numbered(0..3)
    );
    let listed = sandbox.run(&with(&reader, "list --json")).json();
    assert_eq!(listed.as_array().unwrap().len(), 1);
    let follower = sandbox.start(&with(&reader, "read shop-1 --follow"));

    let config = fs::read_to_string(sandbox.path(CONFIG)).unwrap();
    assert!(!config.contains(&writer));
    sandbox.write(CONFIG, config + "[[tokens");
    eventually("the bad file is noticed", || {
        log(&sandbox).contains("as it was")
    });
    assert_eq!(status(&server, &reader), 200);

    sandbox.write(CONFIG, "");
    follower.wait().fails_with(&["valid token"]);
    assert_eq!(server.call("GET /v1/stores", "", "").0, 401);
    assert_eq!(sandbox.run("read shop-1").ok(), numbered(0..3));
    assert!(!log(&sandbox).contains(&reader));
}

#[test]
fn the_printed_block_admits_the_printed_token() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run(r#"token new "é\"#);
    let (token, block) = printed.ok().split_once("\n\n").unwrap();
    assert!(!sandbox.path("bucketlog-data").exists());
    sandbox.write("own.toml", block);
    let server = Server::start(&sandbox, "--config own.toml");
    assert_eq!(
        (status(&server, token), status(&server, "other")),
        (200, 401)
    );
    sandbox
        .run("token new a --save")
        .is_wrong_usage(&["--stores", "--rights"]);
    sandbox
        .run("token new a --rights write")
        .is_wrong_usage(&["append"]);
}

#[test]
fn a_bad_token_is_refused_with_its_line() {
    let sandbox = Sandbox::new();
    let hash = "ab".repeat(32);
    let good =
        format!("[[tokens]]\nname = 'a'\nsha256 = '{hash}'\nstores = ['*']\nrights = ['read']\n");
    for (text, words) in [
        (
            good.replace(&hash, "bl_pasted"),
            ["line 3", "64 hexadecimal"],
        ),
        (good.replace("'*'", "'A'"), ["line 4", "no store"]),
        (good.replace("read", "write"), ["line 5", "append"]),
        (good.replace("'read'", ""), ["line 1", "no rights"]),
        (good.replace("stores", "store"), ["line 4", "stores"]),
        (good.repeat(2), ["line 8", "same sha256"]),
    ] {
        sandbox.write("own.toml", &text);
        sandbox
            .run("serve --listen 127.0.0.1:0 --config own.toml")
            .fails_with(&words);
        let save = "token new b --stores b --rights read --save --config own.toml";
        sandbox.run(save).fails_with(&words);
        assert_eq!(fs::read_to_string(sandbox.path("own.toml")).unwrap(), text);
    }
    let short = sandbox.run("serve --listen 127.0.0.1:0 --jwt-secret short");
    short.is_wrong_usage(&["32 bytes"]);
}
