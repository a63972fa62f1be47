//! Records that have been checked.

mod builder;
mod lone;
mod problem;
pub(crate) mod scan;
#[cfg(test)]
mod tests;
mod voucher;

pub use builder::RecordsBuilder;
use bytes::Bytes;
pub use problem::{BadRecord, Problem};
use serde::Serialize;
pub use voucher::Voucher;

use crate::{Error, ErrorKind, FieldSet, Result};

/// JSON objects within the [limits](crate::limits), one on each line, and their top-level field names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Records {
    lines: Bytes,
    count: u64,
    fields: FieldSet,
}

impl Records {
    /// Checks JSON objects that follow one another, as in JSON Lines.
    ///
    /// # Errors
    ///
    /// `InvalidInput`, or `TooLarge` for a record past the limit, with the line, the column and the cause.
    pub fn parse(input: impl AsRef<[u8]>) -> Result<Self> {
        let input = input.as_ref();
        let mut builder = RecordsBuilder::with_capacity(input.len() + 1);
        let mut at = 0;
        while let Some(&byte) = input.get(at) {
            at += match byte {
                b' ' | b'\t' | b'\r' | b'\n' => 1,
                _ => builder
                    .push_first(&input[at..])
                    .map_err(|bad| BadRecord::new(at + bad.at, bad.problem).locate(input))?,
            };
        }
        Ok(builder.finish())
    }

    /// Serialises each value, which must come out as a JSON object.
    ///
    /// # Errors
    ///
    /// `InvalidInput` or `TooLarge`, with the index of the value.
    pub fn from_values<T: Serialize>(values: impl IntoIterator<Item = T>) -> Result<Self> {
        let mut builder = RecordsBuilder::new();
        let mut json = Vec::new();
        for (index, value) in values.into_iter().enumerate() {
            json.clear();
            serde_json::to_writer(&mut json, &value).map_err(|cause| {
                Error::new(ErrorKind::InvalidInput, format!("value {index}: {cause}"))
            })?;
            builder.push_first(&json).map_err(|bad| {
                Error::new(
                    bad.problem.kind(),
                    format!("value {index}: {}", bad.problem),
                )
            })?;
        }
        Ok(builder.finish())
    }

    /// The records as JSON Lines. Each ends in a newline and holds no other.
    pub fn lines(&self) -> &Bytes {
        &self.lines
    }

    /// The number of records.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Their top-level field names.
    pub fn fields(&self) -> &FieldSet {
        &self.fields
    }

    /// The JSON Lines and the field names.
    pub fn into_parts(self) -> (Bytes, FieldSet) {
        (self.lines, self.fields)
    }
}
