//! Starting and ending background threads.

use std::thread::{self, JoinHandle};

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
