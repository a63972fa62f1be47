//! Records as the bytes of a file.

use std::fmt;

use bucketlog_types::{Error, ErrorKind, Result, wire::ReadRequest};
use bytes::Bytes;

use crate::{
    Client, ReadOptions,
    link::{Decoded, Link, Repeat, route},
    read::call_for,
};

/// The form of an [`Export`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One record on each line.
    JsonLines,
    /// One array.
    Json,
    /// A table as text.
    Csv,
    /// An Excel workbook with one sheet.
    Xlsx,
    /// A table with typed columns.
    Parquet,
}

/// Which records to export, and how to shape them.
#[derive(Debug, Clone)]
pub struct ExportOptions {
    request: ReadRequest,
    /// A name that the server would take for two.
    has_comma: Option<String>,
}

impl ExportOptions {
    /// The records that `records` chooses, as they are, in this format.
    pub fn new(format: Format, records: ReadOptions) -> Self {
        let format = match format {
            Format::JsonLines => "jsonl",
            Format::Json => "json",
            Format::Csv => "csv",
            Format::Xlsx => "xlsx",
            Format::Parquet => "parquet",
        };
        let request = ReadRequest {
            format: Some(format.to_owned()),
            ..records.request
        };
        Self {
            request,
            has_comma: None,
        }
    }

    /// Keeps only these fields, in this order.
    #[must_use]
    pub fn fields(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.request.fields = self.comma_list(names);
        self
    }

    /// Drops these fields.
    #[must_use]
    pub fn omit(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.request.omit = self.comma_list(names);
        self
    }

    /// Gives all nested values names such as `a.b.0`.
    #[must_use]
    pub fn flatten(mut self, flatten: bool) -> Self {
        self.request.flatten = flatten.then(|| "true".to_owned());
        self
    }

    /// Gives such names to the nested values in these fields.
    #[must_use]
    pub fn flatten_fields(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        // The comma tells a field named `true` from the word.
        self.request.flatten = self.comma_list(names).map(|list| list + ",");
        self
    }

    /// Separates CSV cells with this in place of a comma: one ASCII character, or `tab`.
    #[must_use]
    pub fn delimiter(mut self, delimiter: impl Into<String>) -> Self {
        self.request.delimiter = Some(delimiter.into());
        self
    }

    /// Begins the text with a byte order mark, which Excel needs to read CSV as UTF-8.
    #[must_use]
    pub fn bom(mut self, bom: bool) -> Self {
        self.request.bom = Some(bom);
        self
    }

    /// Leaves out a table's row of names.
    #[must_use]
    pub fn skip_header(mut self, skip: bool) -> Self {
        self.request.skip_header = Some(skip);
        self
    }

    /// Writes CSV text as it is, even where a spreadsheet would run it as a formula.
    #[must_use]
    pub fn allow_formulas(mut self, allow: bool) -> Self {
        self.request.allow_formulas = Some(allow);
        self
    }

    /// Cuts a text that is too long for an XLSX cell, where the export would fail.
    #[must_use]
    pub fn cut_cells(mut self, cut: bool) -> Self {
        self.request.cut_cells = Some(cut);
        self
    }

    fn comma_list(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
        let names = Vec::from_iter(names.into_iter().map(|name| name.as_ref().to_owned()));
        if let Some(name) = names.iter().find(|name| name.contains(',')) {
            self.has_comma = Some(name.clone());
        }
        (!names.is_empty()).then(|| names.join(","))
    }
}

/// The bytes of a file, as they arrive. Unlike a [`RecordStream`](crate::RecordStream), it does not resume.
pub struct Export {
    link: Link,
    /// `None` once it has broken.
    reply: Option<Decoded>,
}

impl Export {
    /// The next bytes, or `None` when the file is complete.
    ///
    /// # Errors
    ///
    /// `Unavailable` if it broke off. What came before is then no whole file.
    pub async fn next_bytes(&mut self) -> Result<Option<Bytes>> {
        if let Some(reply) = &mut self.reply
            && let Ok(bytes) = reply.chunk().await
        {
            return Ok(bytes);
        }
        self.reply = None;
        Err(self.link.broke_off("export it again"))
    }

    /// All the bytes, in memory.
    ///
    /// # Errors
    ///
    /// `Unavailable` if it broke off.
    pub async fn read_to_end(mut self) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        while let Some(bytes) = self.next_bytes().await? {
            file.extend_from_slice(&bytes);
        }
        Ok(file)
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Export").finish_non_exhaustive()
    }
}

impl Client {
    /// Has the server write records as a file. A table can take a while to begin.
    ///
    /// # Errors
    ///
    /// Those of [`get_stream`](Self::get_stream), `InvalidInput` for a field's name with a comma, and
    /// `TooLarge` for what the format cannot hold.
    pub async fn export(&self, store: &str, options: ExportOptions) -> Result<Export> {
        if let Some(name) = options.has_comma {
            let message =
                format!("the field {name:?} cannot be named to a server, as it has a comma");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let link = self.link.clone();
        let call = call_for(&route(store, "/records")?, &options.request)?.unhurried();
        let reply = link
            .patience()
            .repeat(Repeat::Freely, || link.download(&call));
        let reply = Some(reply.await?);
        Ok(Export { link, reply })
    }
}
