//! The one description of a read. The server parses it from a query. The command builds it from its
//! flags, and sends it to a server or reads by it itself.

use bucketlog::{Error, ErrorKind, Generation, OffsetRange, ReadOptions, Result};
use bucketlog_formats::{ExportOptions, Flatten, Format};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::comma_list;

/// Which records to read, and in what form.
///
/// The command shapes records itself, so it leaves out the fields from `format` on.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
#[allow(
    clippy::exhaustive_structs,
    reason = "the command builds it, and depends on this exact version"
)]
pub struct ReadRequest {
    /// Skips this many records. By default the read starts at the store's first offset.
    pub offset: Option<u64>,
    /// Starts this many records before the end, in place of `offset`.
    pub last: Option<u64>,
    /// Gives at most this many records.
    pub limit: Option<u64>,
    /// Reads only if the store is still in this generation.
    pub generation: Option<u64>,
    /// Goes on into records that are not yet pushed. Server-sent events do by default.
    pub follow: Option<bool>,
    /// `jsonl` (the default), `json`, `csv` or `xlsx`.
    pub format: Option<String>,
    /// Keeps only these fields, in this order: `a,b`.
    pub fields: Option<String>,
    /// Drops these fields: `a,b`.
    pub omit: Option<String>,
    /// Gives nested values names such as `a.b.0`: `true` for all, or the fields to flatten.
    pub flatten: Option<String>,
    /// Separates CSV cells in place of a comma: one ASCII character, or `tab`.
    pub delimiter: Option<String>,
    /// Begins the text with a byte order mark, which Excel needs to read CSV as UTF-8.
    pub bom: Option<bool>,
    /// Leaves out a table's row of names.
    pub skip_header: Option<bool>,
    /// Writes CSV text as it is, even where a spreadsheet would run it as a formula.
    pub allow_formulas: Option<bool>,
    /// Cuts a text that is too long for an XLSX cell, where the export would fail.
    pub cut_cells: Option<bool>,
    /// Has a browser save the reply as `STORE.FORMAT`.
    pub download: Option<bool>,
}

impl ReadRequest {
    /// The same request for exactly these records, or else an error. A second pass and a resumed
    /// read use it, and so keep every other option.
    #[must_use]
    pub fn narrowed_to(&self, generation: Generation, range: OffsetRange) -> Self {
        Self {
            offset: Some(range.start.get()),
            last: None,
            limit: Some(range.count()),
            generation: Some(generation.get()),
            ..self.clone()
        }
    }

    /// Its names and values in a query.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for a value that a query cannot hold.
    pub fn query_pairs(&self) -> Result<Vec<(String, String)>> {
        let query = serde_urlencoded::to_string(self)
            .map_err(|cause| invalid(format!("the read cannot be sent: {cause}")))?;
        Ok(form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect())
    }

    /// Whether it goes on into records that are not yet pushed.
    pub fn follows(&self) -> bool {
        self.follow == Some(true)
    }

    /// A browser reconnects with its first query, so `last_id` overrules where that starts.
    pub(crate) fn fit_to_events(&mut self, format: Format, last_id: Option<&str>) -> Result<()> {
        if format != Format::JsonLines || self.bom == Some(true) {
            return Err(invalid(
                "each server-sent event is one JSON record; leave out format and bom",
            ));
        }
        self.follow.get_or_insert(true);
        let Some(id) = last_id else {
            return Ok(());
        };
        let number = |text: &str| {
            text.parse::<u64>()
                .map_err(|_| invalid("Last-Event-ID must be GENERATION:OFFSET, or an offset alone"))
        };
        let offset = match id.split_once(':') {
            Some((generation, offset)) => {
                self.generation = Some(number(generation)?);
                offset
            }
            None => id,
        };
        let next = number(offset)?.saturating_add(1);
        if let (Some(start), Some(limit)) = (self.offset, &mut self.limit) {
            *limit = limit.saturating_sub(next.saturating_sub(start));
        }
        (self.offset, self.last) = (Some(next), None);
        Ok(())
    }

    /// Which records the store is to give.
    ///
    /// # Errors
    ///
    /// `InvalidInput` for options that contradict each other.
    pub fn read_options(&self) -> Result<ReadOptions> {
        let all = ReadOptions::default().follow(self.follows());
        let options = match (self.offset, self.last) {
            (Some(_), Some(_)) => return Err(invalid("give offset or last, not both")),
            (Some(offset), None) => all.offset(offset),
            (None, Some(records)) => all.last(records),
            (None, None) => all,
        };
        let options = self.limit.into_iter().fold(options, ReadOptions::limit);
        Ok((self.generation.into_iter()).fold(options, ReadOptions::generation))
    }

    pub(crate) fn export_options(&self, format: Format) -> ExportOptions {
        let flatten = match self.flatten.as_deref() {
            None | Some("false") => Flatten::Nothing,
            Some("" | "true") => Flatten::All,
            names => Flatten::Fields(comma_list(names).map(str::to_owned).collect()),
        };
        let options = ExportOptions::new(format)
            .follow(self.follows())
            .fields(comma_list(self.fields.as_deref()))
            .omit(comma_list(self.omit.as_deref()))
            .flatten(flatten)
            .bom(self.bom == Some(true))
            .skip_header(self.skip_header == Some(true))
            .cut_cells(self.cut_cells == Some(true))
            .allow_formulas(self.allow_formulas == Some(true));
        self.delimiter
            .iter()
            .fold(options, ExportOptions::delimiter)
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidInput, message)
}
