//! Writes CSV in which text stays text.

use std::io::{self, Write};

use bucketlog_types::Result;

use super::{
    BUFFER_BYTES, ExportOptions,
    columns::Columns,
    error::{invalid, quoted},
    value::Cell,
};

/// A spreadsheet may run a cell that begins with one of these.
const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

pub(super) fn delimiter(typed: &str) -> Result<u8> {
    match typed.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err(invalid(format!(
            "{} cannot be the delimiter; give one ASCII character, such as ; or |, or the word tab",
            quoted(typed)
        ))),
    }
}

pub(super) struct CsvWriter<W: Write> {
    out: csv::Writer<W>,
    width: usize,
    allow_formulas: bool,
}

impl<W: Write> CsvWriter<W> {
    pub fn new(
        out: W,
        columns: &Columns,
        delimiter: u8,
        options: &ExportOptions,
    ) -> io::Result<Self> {
        let mut writer = Self {
            out: csv::WriterBuilder::new()
                .delimiter(delimiter)
                .buffer_capacity(BUFFER_BYTES)
                .from_writer(out),
            width: columns.names().len(),
            allow_formulas: options.allow_formulas,
        };
        if !options.skip_header {
            writer.write_cells(columns.names().map(|name| Cell::Text(name.into())))?;
        }
        Ok(writer)
    }

    pub fn write_row(&mut self, placed: &[(usize, &str)]) -> io::Result<()> {
        let mut values = vec![""; self.width];
        for &(column, value) in placed {
            values[column] = value;
        }
        self.write_cells(values.into_iter().map(Cell::of))
    }

    fn write_cells<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) -> io::Result<()> {
        if self.width == 0 {
            return Ok(());
        }
        for cell in cells {
            match cell {
                Cell::Empty => self.out.write_field(""),
                Cell::Bool(value) => self.out.write_field(if value { "true" } else { "false" }),
                Cell::Number(typed) => self.out.write_field(typed),
                Cell::Text(text) if !self.allow_formulas && text.starts_with(FORMULA_STARTS) => {
                    self.out.write_field(format!("'{text}"))
                }
                Cell::Text(text) => self.out.write_field(&*text),
            }
            .map_err(io_cause)?;
        }
        self.out.write_record(None::<&[u8]>).map_err(io_cause)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    pub fn finish(self) -> io::Result<W> {
        self.out
            .into_inner()
            .map_err(csv::IntoInnerError::into_error)
    }
}

/// The library's own conversion would hide the kind, and with it a closed pipe.
fn io_cause(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(cause) => cause,
        other => io::Error::other(format!("{other:?}")),
    }
}
