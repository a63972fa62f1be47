//! Writes an export, chunk by chunk.

use std::{fmt, io::Write};

use super::{
    ExportError, Format, Plan, columns::Columns, csv::CsvWriter, json::JsonWriter, shape::Shape,
    xlsx::XlsxWriter,
};

/// Writes records in one format. After an error the output is incomplete.
///
/// A text format can still be flushed or finished after [`ExportError::Refused`]. It then holds the
/// rows before the refused one.
///
/// XLSX rows wait in a temporary file, and all of the output is written by [`finish`](Self::finish).
pub struct Exporter<W: Write> {
    shape: Shape,
    columns: Columns,
    writer: FormatWriter<W>,
    records: u64,
}

enum FormatWriter<W: Write> {
    Json(JsonWriter<W>),
    Csv(Box<CsvWriter<W>>),
    Xlsx(Box<XlsxWriter<W>>),
}

impl<W: Write + Send> Exporter<W> {
    pub(super) fn new(plan: Plan, mut out: W) -> Result<Self, ExportError> {
        let (options, columns) = (&plan.options, &plan.columns);
        if options.bom && options.format != Format::Xlsx {
            out.write_all("\u{feff}".as_bytes())?;
        }
        let writer = match options.format {
            Format::JsonLines => FormatWriter::Json(JsonWriter::new(out, false)),
            Format::Json => FormatWriter::Json(JsonWriter::new(out, true)),
            Format::Csv => {
                FormatWriter::Csv(CsvWriter::new(out, columns, plan.delimiter, options)?.into())
            }
            Format::Xlsx => FormatWriter::Xlsx(XlsxWriter::new(out, columns, options)?.into()),
        };
        Ok(Self {
            shape: plan.shape,
            columns: plan.columns,
            writer,
            records: 0,
        })
    }

    /// Writes some whole lines of JSON Lines, as a store gives them.
    ///
    /// # Errors
    ///
    /// [`Refused`](ExportError::Refused) for what [`Plan::survey`] refuses, and
    /// [`Output`](ExportError::Output) if writing fails.
    pub fn write(&mut self, chunk: &[u8]) -> Result<(), ExportError> {
        if let FormatWriter::Json(json) = &mut self.writer
            && self.shape.changes_nothing()
        {
            return Ok(json.write_lines(chunk)?);
        }
        self.shape.rows(
            chunk,
            &mut self.records,
            &mut |row| match &mut self.writer {
                FormatWriter::Json(json) => Ok(json.write_row(row)?),
                FormatWriter::Csv(csv) => Ok(csv.write_row(&self.columns.place(row)?)?),
                FormatWriter::Xlsx(xlsx) => xlsx.write_row(row, &self.columns.place(row)?),
            },
        )
    }

    /// Sends on all that has been written, for someone who follows.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn flush(&mut self) -> Result<(), ExportError> {
        match &mut self.writer {
            FormatWriter::Json(json) => json.flush()?,
            FormatWriter::Csv(csv) => csv.flush()?,
            FormatWriter::Xlsx(_) => {}
        }
        Ok(())
    }

    /// Ends the export, and gives the output back, flushed.
    ///
    /// # Errors
    ///
    /// If the output fails.
    pub fn finish(self) -> Result<W, ExportError> {
        let mut out = match self.writer {
            FormatWriter::Json(json) => json.finish()?,
            FormatWriter::Csv(csv) => csv.finish()?,
            FormatWriter::Xlsx(xlsx) => xlsx.finish()?,
        };
        out.flush()?;
        Ok(out)
    }
}

impl<W: Write> fmt::Debug for Exporter<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exporter")
            .field("records", &self.records)
            .finish_non_exhaustive()
    }
}
