//! Ctrl-C, SIGTERM and SIGHUP, for commands that have something to finish first.

use std::{io, process};

use bucketlog::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::terminal;

/// From now on, the first signal only cancels the token. A second ends the process, which is as
/// safe as a crash.
pub fn catch() -> Result<CancellationToken> {
    let deaf = |cause| Error::io("cannot listen for signals", &cause);
    let (mut interrupt, mut terminate) = listen().map_err(deaf)?;
    let token = CancellationToken::new();
    #[cfg(target_os = "linux")]
    cancel_on_hangup(token.clone()).map_err(deaf)?;
    let caught = token.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if caught.is_cancelled() {
                terminal::note(
                    "error: stopped at once by a second signal; all that was acknowledged is safe",
                );
                process::exit(1);
            }
            caught.cancel();
        }
    });
    Ok(token)
}

/// A hangup never counts as the second signal, since a closing terminal can send two.
#[cfg(target_os = "linux")]
fn cancel_on_hangup(token: CancellationToken) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    // Listening would undo `nohup`.
    if ignores_hangup() == Some(false) {
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::spawn(async move {
            hangup.recv().await;
            token.cancel();
        });
    }
    Ok(())
}

/// SIGHUP is the lowest bit of the mask. The file is in memory, so reading it does not block.
#[cfg(target_os = "linux")]
fn ignores_hangup() -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status
        .lines()
        .find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u128::from_str_radix(mask.trim(), 16).ok()? & 1 == 1)
}

fn listen() -> io::Result<(tokio::signal::unix::Signal, tokio::signal::unix::Signal)> {
    use tokio::signal::unix::{SignalKind, signal};
    Ok((
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    ))
}
