use std::fs;

use crate::support::{Sandbox, numbered};

const NEW: &str = "--dir new --bucket bucketlog-data/objects";

#[test]
fn recover_takes_over_and_the_old_writer_says_why_it_stopped() {
    let sandbox = Sandbox::new();
    sandbox.fill("s", 2);
    sandbox
        .pipe(&format!("push s {NEW}"), "{}")
        .fails_with(&["recover"]);

    assert_eq!(
        sandbox.run(&format!("recover {NEW}")).ok(),
        "s: 20 records, now in generation 2\n"
    );
    sandbox.pipe("push s", "{}").fails_with(&["taken over"]);
    sandbox
        .pipe("push s --dir new --expect-offset 20", numbered(20..25))
        .ok();
    assert_eq!(sandbox.run("read s --dir new").ok(), numbered(0..25));
    sandbox
        .run(&format!("recover {NEW}"))
        .fails_with(&["already holds stores"]);
}

#[test]
fn recover_names_a_loss_and_goes_on_only_when_told_to() {
    let sandbox = Sandbox::new();
    sandbox.fill("s", 3);
    fs::remove_file(sandbox.object("s", 10)).unwrap();
    sandbox
        .run(&format!("recover {NEW}"))
        .fails_with(&["s/00000000000000000011-", "--accept-loss"]);

    let recovered = sandbox.run(&format!("recover {NEW} --accept-loss"));
    assert!(
        recovered
            .ok()
            .contains("s: lost 10 records, offsets 10 to 19"),
        "{recovered:?}"
    );
    assert_eq!(
        sandbox.run("read s --dir new --offset 20").ok(),
        numbered(20..30)
    );
}

#[test]
fn recover_names_a_damaged_object() {
    let sandbox = Sandbox::new();
    sandbox.fill("s", 2);
    fs::write(sandbox.object("s", 0), "not an object").unwrap();
    let recovered = sandbox.run(&format!("recover {NEW}"));
    let named = |line: &str| line.contains("s/00000000000000000001-") && line.contains("damaged");
    assert!(recovered.ok().lines().any(named), "{recovered:?}");
}

#[test]
fn a_warning_from_the_library_reaches_standard_error() {
    let sandbox = Sandbox::new();
    sandbox.fill("s", 2);
    fs::write(sandbox.object("s", 0), "not an object").unwrap();
    fs::remove_dir_all(sandbox.path("bucketlog-data/reporting")).unwrap();
    sandbox
        .run("list")
        .says(&["warning: found damage", "s/00000000000000000001-"])
        .ok();
}
