use std::time::Duration;

use bucketlog_proof::threaded::{Backend, Check};

fn check(backend: Backend, rounds: u64) -> Check {
    Check {
        backend,
        rounds,
        time: Duration::ZERO,
        racy_delete: false,
    }
}

fn assert_passes(backend: Backend) {
    let tally = check(backend, 4)
        .finish()
        .unwrap_or_else(|e| panic!("{e:#}"));
    for event in [
        "cursors moved",
        "deletes that found their store",
        "deletes that found none",
        "pushes repeated",
        "records checked",
        "trims",
    ] {
        assert!(tally.get(event) > 0, "no round met `{event}`:\n{tally}");
    }
}

#[test]
fn clients_that_race_over_http_get_only_true_answers_from_a_directory() {
    assert_passes(Backend::Directory);
}

#[test]
#[ignore = "needs PostgreSQL: run `cargo xtask postgres`"]
fn clients_that_race_over_http_get_only_true_answers_from_postgres() {
    assert_passes(Backend::Postgres(
        std::env::var("BUCKETLOG_TEST_POSTGRES").unwrap(),
    ));
}

#[test]
fn a_delete_that_answers_for_one_state_and_ends_a_later_one_is_caught() {
    let racy = Check {
        racy_delete: true,
        ..check(Backend::Directory, 50)
    };
    let failure = racy.finish().unwrap_err().to_string();
    let symptom = failure.lines().next().unwrap();
    println!("the racy delete: {symptom}");
    assert!(
        symptom.contains("are lost") || symptom.contains("none is left"),
        "{failure}"
    );
}
