//! Mounting, with the system's own programs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

/// A file system that is unmounted when this is dropped, which also frees its loop device.
pub struct Mount(PathBuf);

impl Mount {
    pub fn new(options: &[&str], source: &Path, point: &Path) -> Result<Self> {
        fs::create_dir_all(point)?;
        run("mount", options, &[source, point]).context("this task needs Linux, and root")?;
        Ok(Self(point.to_owned()))
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        // After a failure files may still be open, and a lazy unmount waits for them.
        let unmount = |options| run("umount", options, &[&self.0]);
        if let Err(cause) = unmount(&[]).or_else(|_| unmount(&["--lazy"])) {
            eprintln!("{cause:#}");
        }
    }
}

pub fn run(program: &str, options: &[&str], paths: &[&Path]) -> Result<()> {
    let output = (Command::new(program).args(options).args(paths).output())
        .with_context(|| format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        complaint.trim()
    );
    Ok(())
}
