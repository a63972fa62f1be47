//! Starting and ending background threads, and what threads share besides locks.
//!
//! `cargo xtask interleave` replaces `parking_lot` with locks that a scheduler controls, and takes
//! these parts of `std` from there too.

#[cfg(not(bucketlog_interleave))]
use std as system;

#[cfg(bucketlog_interleave)]
use parking_lot::scheduled_std as system;
use system::thread;
pub use system::{
    sync::{OnceLock, atomic::AtomicBool, mpsc},
    thread::JoinHandle,
};

use crate::{Error, ErrorKind, Result};

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let started = thread::Builder::new().name(name.into()).spawn(work);
    started.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start a thread: {cause}")))
}

/// Waits for a thread, unless it is this one: waking a task can drop the thread's owner.
pub fn join(handle: JoinHandle<()>) {
    if handle.thread().id() != thread::current().id() {
        let _ = handle.join();
    }
}
