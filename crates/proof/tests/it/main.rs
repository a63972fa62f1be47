//! A quick share of the proof. `cargo xtask` runs the whole.

mod real;
mod simulation;
