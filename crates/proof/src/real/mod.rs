//! Faults that nothing simulates: SIGKILL, a file system that loses its cache, and a full disk.
//!
//! A victim process loads the real library, and prints each call as it begins and ends. A witness
//! feeds those lines to the same history that judges the simulation, and reads everything back.

mod full_disk;
mod mount;
mod victim;
mod witness;

use std::{fs, path::Path};

use anyhow::{Result, ensure};
pub use full_disk::full_disk;
use mount::{Mount, run};
pub use victim::victim;
use witness::Witness;

use crate::Tally;

/// Kills `program` as a [`victim`] that many times, and ends with a recovery from `bucket`.
pub fn kill(program: &Path, bucket: &str, kills: u64) -> Result<Tally> {
    let scratch = tempfile::tempdir()?;
    let bucket = format!("{bucket}/kill-{}", fastrand::u64(..));
    let mut witness = Witness::new(program, &scratch.path().join("dir"), &bucket)?;
    for round in 1..=kills {
        witness.run_and_kill()?;
        // Mostly it is the next victim that meets what a kill has left.
        if round % 5 == 0 {
            witness.check()?;
        }
        if round % 50 == 0 {
            eprintln!("{round} of {kills} kills");
        }
    }
    witness.finish(&scratch.path().join("recovered"))
}

/// Cuts the power that many times under a directory and its bucket, on ext4. It needs root.
///
/// A copy of a mounted loop image lacks all that is only in the file system's cache. So the work
/// goes on from such a copy each time.
pub fn power_cut(program: &Path, cuts: u64) -> Result<Tally> {
    let scratch = tempfile::tempdir()?;
    let [image, copy, disk] = ["image", "copy", "disk"].map(|name| scratch.path().join(name));
    fs::File::create(&image)?.set_len(1 << 30)?;
    let eager = "lazy_itable_init=0,lazy_journal_init=0";
    run(
        "mkfs.ext4",
        &["-q", "-J", "size=16", "-E", eager],
        &[&image],
    )?;
    // No commit of the journal's own accord may come while the image is being copied.
    let mount = || Mount::new(&["-o", "loop,commit=600"], &image, &disk);

    let mut mounted = mount()?;
    let bucket = disk.join("bucket");
    let mut witness = Witness::new(program, &disk.join("dir"), &bucket.to_string_lossy())?;
    for cut in 0..cuts {
        witness.run_and_kill()?;
        let unsynced = disk.join(format!("unsynced-{cut}"));
        fs::write(&unsynced, "this must not survive")?;
        run("cp", &["--sparse=always"], &[&image, &copy])?;
        drop(mounted);
        fs::rename(&copy, &image)?;
        mounted = mount()?;
        ensure!(
            fs::read(&unsynced).unwrap_or_default().is_empty(),
            "a write without a sync survived, so that was no power cut"
        );
        witness
            .tally
            .add("power cuts, each of which lost an unsynced file", 1);
        witness.check()?;
    }
    witness.finish(&disk.join("recovered"))
}
