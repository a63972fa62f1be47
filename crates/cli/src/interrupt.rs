//! Ctrl-C and SIGTERM, for commands that have something to finish first.

use std::{io, process};

use bucketlog::{Error, Result};
use tokio_util::sync::CancellationToken;

use crate::terminal;

/// From now on, the first signal only cancels the token. A second ends the process, which is as
/// safe as a crash.
pub fn catch() -> Result<CancellationToken> {
    let (mut interrupt, mut terminate) =
        listen().map_err(|cause| Error::io("cannot listen for signals", &cause))?;
    let token = CancellationToken::new();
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

#[cfg(unix)]
fn listen() -> io::Result<(tokio::signal::unix::Signal, tokio::signal::unix::Signal)> {
    use tokio::signal::unix::{SignalKind, signal};
    Ok((
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    ))
}

#[cfg(windows)]
fn listen() -> io::Result<(
    tokio::signal::windows::CtrlC,
    tokio::signal::windows::CtrlBreak,
)> {
    use tokio::signal::windows::{ctrl_break, ctrl_c};
    Ok((ctrl_c()?, ctrl_break()?))
}
