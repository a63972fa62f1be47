//! Work that no caller waits for: the tasks, the jobs with their backoff, and the timer that finds them.

mod jobs;
mod tasks;
mod timer;

pub(crate) use jobs::{Job, Jobs};
pub(crate) use tasks::Tasks;
