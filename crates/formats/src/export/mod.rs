//! Records out.
//!
//! `shape` turns a record into rows of named values, `columns` gives each value its place in a
//! table, and there is a writer for each format.

mod columns;
mod csv;
mod envelope;
mod error;
mod exporter;
mod json;
mod options;
mod plan;
mod shape;
mod value;
mod xlsx;

pub use envelope::Envelopes;
pub use error::ExportError;
pub use exporter::Exporter;
pub use options::{ExportOptions, Flatten, Format};
pub use plan::Plan;

/// How much output is gathered for one write.
const BUFFER_BYTES: usize = 64 << 10;
