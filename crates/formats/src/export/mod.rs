//! Records out.
//!
//! `shape` turns a record into rows of named values, and `columns` gives each value its place in a
//! table. Each pass has a part that any thread can do, and a part that takes the results in order:
//! a `Surveyor` and the `Plan`, and then a `Renderer` and the `Exporter`.
//!
//! A format has a `Form` that makes its rows and a `Frame` that joins them. What it must know of a
//! column before the first row is in `Values`.

mod columns;
mod csv;
mod envelope;
mod error;
mod exporter;
mod json;
mod number;
mod options;
mod parquet;
mod pattern;
mod plan;
mod renderer;
mod shape;
mod survey;
mod value;
mod xlsx;

pub use envelope::Envelopes;
pub use error::ExportError;
pub use exporter::Exporter;
pub use options::{ExportOptions, Flatten, Format};
#[cfg(feature = "parquet")]
pub use parquet::table::{TableColumns, TableFile, TableRow};
pub use plan::Plan;
pub use renderer::{Renderer, Rows};
pub use survey::{Survey, Surveyor};

/// How much output is gathered for one write.
const BUFFER_BYTES: usize = 64 << 10;
