use bucketlog_proof::simulation::{Blow, Case, Run, Sabotage, run_all};

#[test]
fn seeded_runs_with_the_buffer_in_the_bucket_meet_every_trouble_and_lose_nothing() {
    // In the last two, a replaced server comes upon what its successor has put.
    let cases = Vec::from_iter((0..20).chain([187, 980]).map(Case::DisklessSeed));
    let tally = run_all(&cases).unwrap_or_else(|e| panic!("{e}"));
    for event in [
        "bucket: put failed, and landed later",
        "diskless: a successor pauses during its takeover",
        "diskless: checkpoint put",
        "diskless: failed writes made void",
        "diskless: old server has stepped down",
        "diskless: takeover from a paused server",
        "diskless: takeover from a server that runs",
        "diskless: two successors at once",
        "process: killed",
        "push: outcome unknown",
        "push: repeat recognised",
        "recover: done under faults",
    ] {
        assert!(tally.get(event) > 0, "no run met `{event}`:\n{tally}");
    }
}

#[test]
fn a_seed_with_the_buffer_in_the_bucket_replays_exactly() {
    let run = || Run::new(Case::DisklessSeed(100)).finish().unwrap();
    assert_eq!(run(), run());
}

#[test]
fn a_share_of_the_sweep_with_the_buffer_in_the_bucket_loses_nothing() {
    crate::simulation::run_share(Case::DisklessSweep, 601);
}

#[test]
fn a_writer_that_goes_on_past_its_marker_is_caught() {
    let unharmed = Run::new(Case::DisklessSweep(u64::MAX, Blow::Kill));
    let tally = unharmed.finish().unwrap().tally;
    assert_eq!(tally.get("diskless: old server refused a push"), 2);
    let failure = unharmed
        .sabotage(Sabotage::IgnoreMarker)
        .finish()
        .unwrap_err();
    println!("IgnoreMarker: {failure}");
    assert!(failure.to_string().contains("are lost"), "{failure}");
}
