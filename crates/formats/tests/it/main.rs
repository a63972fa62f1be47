//! The crate's behaviour, through its public interface.
#![allow(clippy::unwrap_used, clippy::panic)]

mod files;
mod parquet;
mod pipes;
mod reading;
mod shaping;
mod support;
mod tables;
mod threads;
mod untidy;
mod xlsx;
