//! What an export is asked to be.

use std::{fmt, path::Path, str::FromStr};

use bucketlog_types::{Error, Result};

use super::{
    Plan,
    error::{invalid, quoted},
};

/// The form of an export.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One record on each line.
    #[default]
    JsonLines,
    /// One array.
    Json,
    /// A table as text.
    Csv,
    /// An Excel workbook with one sheet.
    Xlsx,
    /// A table with typed columns. Writing it needs the feature `parquet`.
    Parquet,
}

impl Format {
    /// The format that a file's ending names, if it names one.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        path.as_ref().extension()?.to_str()?.parse().ok()
    }

    /// Its name, which is also its files' ending.
    pub fn name(self) -> &'static str {
        match self {
            Self::JsonLines => "jsonl",
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Xlsx => "xlsx",
            Self::Parquet => "parquet",
        }
    }

    /// Its `Content-Type`.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::JsonLines => "application/jsonl; charset=utf-8",
            Self::Json => "application/json; charset=utf-8",
            Self::Csv => "text/csv; charset=utf-8",
            Self::Xlsx => "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            Self::Parquet => "application/vnd.apache.parquet",
        }
    }

    /// Whether it is text. The others are compressed, and of use only once they are complete.
    pub fn is_text(self) -> bool {
        !matches!(self, Self::Xlsx | Self::Parquet)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Csv),
            "xlsx" => Ok(Self::Xlsx),
            "parquet" => Ok(Self::Parquet),
            _ => Err(invalid(format!(
                "there is no format {}; use jsonl, json, csv or xlsx, or parquet for typed columns",
                quoted(name)
            ))),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Which nested values get names of their own, such as `a.b.0`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flatten {
    /// None. In a table, a nested value is JSON text in one cell.
    #[default]
    Nothing,
    /// All.
    All,
    /// Those in these top-level fields.
    Fields(Vec<String>),
}

/// How to export. A record is unwound, then flattened, and then its fields are chosen.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ExportOptions {
    pub(super) format: Format,
    pub(super) fields: Vec<String>,
    pub(super) omit: Vec<String>,
    pub(super) unwind: Vec<String>,
    pub(super) flatten: Flatten,
    pub(super) skip_hidden: bool,
    pub(super) skip_empty: bool,
    pub(super) delimiter: Option<String>,
    pub(super) bom: bool,
    pub(super) skip_header: bool,
    pub(super) allow_formulas: bool,
    pub(super) cut_cells: bool,
    pub(super) follow: bool,
    pub(super) has_envelopes: bool,
}

impl ExportOptions {
    /// Whole records, in `format`.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            ..Self::default()
        }
    }

    /// Keeps only these fields, in this order. The name of a flattened or unwound field stands for
    /// all that came from it. No names means all fields.
    pub fn fields(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.fields = strings(names);
        self
    }

    /// Drops these fields, even if [`fields`](Self::fields) names them.
    pub fn omit(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.omit = strings(names);
        self
    }

    /// For each of these fields in turn, merges an object into its record, and makes one record of
    /// each element of an array.
    pub fn unwind(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.unwind = strings(names);
        self
    }

    /// Gives nested values names of their own.
    pub fn flatten(mut self, flatten: Flatten) -> Self {
        self.flatten = flatten;
        self
    }

    /// Drops top-level fields whose names begin with `#`.
    pub fn skip_hidden(mut self, skip: bool) -> Self {
        self.skip_hidden = skip;
        self
    }

    /// Drops records that are left with no fields.
    pub fn skip_empty(mut self, skip: bool) -> Self {
        self.skip_empty = skip;
        self
    }

    /// Separates CSV cells with this in place of a comma: one ASCII character, or `tab` or `\t`.
    pub fn delimiter(mut self, delimiter: impl Into<String>) -> Self {
        self.delimiter = Some(delimiter.into());
        self
    }

    /// Begins a text format with a UTF-8 byte order mark, which Excel needs to read CSV as UTF-8.
    pub fn bom(mut self, bom: bool) -> Self {
        self.bom = bom;
        self
    }

    /// Leaves out a table's row of names.
    pub fn skip_header(mut self, skip: bool) -> Self {
        self.skip_header = skip;
        self
    }

    /// Writes CSV text as it is, even where a spreadsheet would run it as a formula.
    pub fn allow_formulas(mut self, allow: bool) -> Self {
        self.allow_formulas = allow;
        self
    }

    /// Cuts a text that is too long for an XLSX cell, where the export would fail.
    /// [`Exporter::cells_cut`](super::Exporter::cells_cut) counts them.
    pub fn cut_cells(mut self, cut: bool) -> Self {
        self.cut_cells = cut;
        self
    }

    /// Says that the records have no end, so there can be no first pass. CSV then needs
    /// [`fields`](Self::fields), which are exactly its columns, and XLSX and Parquet are refused.
    pub fn follow(mut self, follow: bool) -> Self {
        self.follow = follow;
        self
    }

    /// Checks the options and begins the export.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a bad delimiter, a table that cannot be followed or a format that is not
    /// built in, and `TooLarge` for
    /// too many fields to unwind.
    pub fn plan(self) -> Result<Plan> {
        Plan::new(self)
    }
}

fn strings(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}
