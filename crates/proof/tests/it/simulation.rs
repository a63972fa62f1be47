use bucketlog_proof::simulation::{Blow, Case, Run, Sabotage, run_all};

#[test]
fn seeded_runs_meet_every_fault_and_lose_nothing() {
    // Each of the last three has once found a fault.
    let cases = Vec::from_iter((0..30).chain([2909, 4139, 37527]).map(Case::Seed));
    let tally = run_all(&cases).unwrap_or_else(|e| panic!("{e}"));
    for event in [
        "disk: torn write",
        "disk: failed sync",
        "disk: write met a full disk",
        "bucket: put failed before its effect",
        "bucket: put failed after its effect",
        "bucket: body cut short",
        "bucket: pause longer than a lease",
        "clock: stepped",
        "close: done",
        "close: failed or cut short",
        "index: failed or cut short",
        "index: records skipped",
        "info: store has expired",
        "push: refused as closed",
        "read: follower ended by a close",
        "cursor: moved",
        "cursor: move refused",
        "cursor: outcome unknown",
        "cursor: passed by a trim",
        "recover: cursors brought back",
        "process: power cut",
        "process: configuration file lost",
        "log: compacted",
        "merge: wide object written",
        "merge: failed or cut short",
        "push: outcome unknown",
        "push: repeat recognised",
        "read: overtaken by a delete",
        "read: records checked in the bucket alone",
        "recover: machine lost",
        "table: file found its name taken",
        "table: kept by its rule",
        "table: passed by a trim",
        "table: records that retention dropped after it",
        "table: update cut short by a fault",
        "takeover: old writer refused a call",
        "trim: by offset",
    ] {
        assert!(tally.get(event) > 0, "no run met `{event}`:\n{tally}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let run = |seed| Run::new(Case::Seed(seed)).finish().unwrap();
    let first = run(100);
    assert_eq!(first, run(100));
    assert_ne!(first.digest, run(101).digest);
}

#[test]
fn the_sweep_covers_each_operation_and_a_share_of_it_loses_nothing() {
    let unharmed = Run::new(Case::Sweep(u64::MAX, Blow::Kill));
    let tally = unharmed.finish().unwrap().tally;
    for event in [
        "cursor: moved",
        "recover: cursors brought back",
        "recover: close brought back",
        "flush: done",
        "index: records skipped",
        "log: compacted",
        "merge: wide object written",
        "trim: by offset",
        "delete: done",
        "table: files written",
    ] {
        assert!(tally.get(event) > 0, "the scenario lacks `{event}`");
    }
    run_share(Case::Sweep, 251);
}

#[test]
#[ignore = "slow; CI runs it"]
fn slow_test_larger_shares_of_both_sweeps_lose_nothing() {
    run_share(Case::Sweep, 47);
    run_share(Case::DisklessSweep, 149);
}

/// `step` is a prime, so that the share has every kind of blow.
pub fn run_share(case: fn(u64, Blow) -> Case, step: usize) {
    let sweep = Case::whole_sweep(case).unwrap_or_else(|e| panic!("{e}"));
    let share = Vec::from_iter(sweep.into_iter().step_by(step));
    run_all(&share).unwrap_or_else(|e| panic!("{e}"));
}

/// Whether some early case of the sweep fails with `symptom` once the bug is in.
fn is_caught(sabotage: Sabotage, blow: Blow, symptom: &str) -> bool {
    let cases = (50..200).map(|call| Case::Sweep(call, blow));
    let runs = cases.map(|case| Run::new(case).sabotage(sabotage).finish());
    runs.filter_map(Result::err)
        .map(|cause| cause.to_string())
        .inspect(|failure| println!("{sabotage:?}: {failure}"))
        .any(|failure| failure.contains(symptom) && failure.contains("--call"))
}

#[test]
fn a_sync_that_is_left_out_is_caught() {
    assert!(is_caught(
        Sabotage::SkipPushSync,
        Blow::PowerCut,
        "are lost"
    ));
    assert!(is_caught(
        Sabotage::SkipDirectorySync,
        Blow::PowerCut,
        "cannot open"
    ));
}

#[test]
fn a_batch_that_is_emptied_before_its_commit_is_caught() {
    assert!(is_caught(
        Sabotage::EmptyBeforeCommit,
        Blow::Before,
        "a read of"
    ));
}
