//! A quick share of the proof. `cargo xtask` runs the whole.

#![allow(clippy::panic)]

mod diskless;
mod real;
mod simulation;
mod threaded;
