//! The real log and buffer, on a disk in memory, under a scheduler that picks who runs at every lock,
//! wake-up and disk call. A thread or task that is never woken fails its test as a deadlock.

mod buffer;
mod log;
mod support;
