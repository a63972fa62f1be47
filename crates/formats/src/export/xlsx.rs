//! Writes an Excel workbook in constant memory, or says what it cannot hold.

use std::{
    io::{self, BufWriter, Write},
    panic::{self, AssertUnwindSafe},
};

use bucketlog_types::Result;
use rust_xlsxwriter::{Format, Workbook, Worksheet, XlsxError};

use super::{
    BUFFER_BYTES, ExportError, ExportOptions,
    columns::Columns,
    error::{quoted, too_large},
    value::{Cell, Member},
};
use crate::limits::{MAX_XLSX_CELL_CHARS, MAX_XLSX_ROWS};

/// Excel shows no more digits than this, and zeros in place of the rest.
const EXCEL_DIGITS: usize = 15;

/// Excel's general format shows a longer integer as `1.2E+11`.
const GENERAL_DIGITS: usize = 11;

/// The most XML that a cell's tags, and a byte of its text, can become.
const XML_PER_CELL: u64 = 100;
const XML_PER_BYTE: u64 = 7;

/// Refuses a row that cannot be a sheet's row `index`.
pub(super) fn check_row(index: u32, row: &[Member<'_>]) -> Result<()> {
    if index >= MAX_XLSX_ROWS {
        return Err(too_large(format!(
            "XLSX holds at most {MAX_XLSX_ROWS} rows, with the header; \
             export a smaller range, or as CSV"
        )));
    }
    // JSON text is never shorter than the cell that it makes.
    let may_be_long =
        |member: &&Member<'_>| member.key.len().max(member.value.len()) > MAX_XLSX_CELL_CHARS;
    for member in row.iter().filter(may_be_long) {
        let name = member.name();
        check_text(&name, &name)?;
        match Cell::of(member.value) {
            Cell::Text(text) => check_text(&name, &text)?,
            _ => check_text(&name, member.value)?,
        }
    }
    Ok(())
}

fn check_text(name: &str, text: &str) -> Result<()> {
    match text.encode_utf16().count() {
        ..=MAX_XLSX_CELL_CHARS => Ok(()),
        chars => Err(too_large(format!(
            "{} needs {chars} characters, and an XLSX cell holds {MAX_XLSX_CELL_CHARS}; \
             omit the field, or export as CSV",
            quoted(name)
        ))),
    }
}

pub(super) struct XlsxWriter<W> {
    out: W,
    book: Workbook,
    next_row: u32,
    /// Number formats by their count of decimals.
    decimals: Vec<Format>,
    most_xml_bytes: u64,
}

impl<W: Write + Send> XlsxWriter<W> {
    pub fn new(out: W, columns: &Columns, options: &ExportOptions) -> Result<Self, ExportError> {
        let mut book = Workbook::new();
        columns
            .names()
            .try_for_each(|name| check_text(name, name))?;
        guarded(|| {
            let sheet = book.add_worksheet_with_constant_memory()?;
            if !options.skip_header {
                let bold = Format::new().set_bold();
                sheet.set_freeze_panes(1, 0)?;
                for (column, name) in (0..).zip(columns.names()) {
                    sheet.write_string_with_format(0, column, name, &bold)?;
                }
            }
            Ok(())
        })?;
        let pattern = |decimals| format!("{:.decimals$}", 0.0);
        Ok(Self {
            out,
            book,
            next_row: (!options.skip_header).into(),
            decimals: (0..=EXCEL_DIGITS)
                .map(|n| Format::new().set_num_format(pattern(n)))
                .collect(),
            most_xml_bytes: XML_PER_BYTE * crate::limits::MAX_HEADER_BYTES as u64,
        })
    }

    pub fn write_row(
        &mut self,
        row: &[Member<'_>],
        placed: &[(usize, &str)],
    ) -> Result<(), ExportError> {
        check_row(self.next_row, row)?;
        guarded(|| {
            let sheet = self.book.worksheet_from_index(0)?;
            for &(column, value) in placed {
                self.most_xml_bytes += XML_PER_CELL + XML_PER_BYTE * value.len() as u64;
                let column = u16::try_from(column).map_err(|_| XlsxError::RowColumnLimitError)?;
                write_cell(sheet, (self.next_row, column), value, &self.decimals)?;
            }
            Ok(())
        })?;
        self.next_row += 1;
        Ok(())
    }

    pub fn finish(mut self) -> Result<W, ExportError> {
        // Not every reader takes ZIP64, so it is only for a sheet that may pass 4 GiB.
        self.book
            .use_zip_large_file(self.most_xml_bytes >= u32::MAX.into());
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, self.out);
        let mut watched = Watched(&mut out, Ok(()));
        let saved = guarded(|| self.book.save_to_writer(&mut watched));
        watched.1.and(saved)?;
        Ok(out.into_inner().map_err(io::Error::from)?)
    }
}

fn write_cell(
    sheet: &mut Worksheet,
    (row, column): (u32, u16),
    json: &str,
    decimals: &[Format],
) -> Result<(), XlsxError> {
    match Cell::of(json) {
        Cell::Empty => return Ok(()),
        Cell::Bool(value) => sheet.write_boolean(row, column, value),
        Cell::Text(text) => sheet.write_string(row, column, text),
        Cell::Number(typed) => {
            let format = decimals_to_show(typed).and_then(|count| decimals.get(count));
            match (exact_number(typed), format) {
                (None, _) => sheet.write_string(row, column, typed),
                (Some(number), None) => sheet.write_number(row, column, number),
                (Some(number), Some(format)) => {
                    sheet.write_number_with_format(row, column, number, format)
                }
            }
        }
    }
    .map(drop)
}

/// The number, if a cell can hold it without losing a digit.
fn exact_number(typed: &str) -> Option<f64> {
    let number: f64 = typed.parse().ok()?;
    let unsigned = typed.trim_start_matches('-');
    let exact = if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        unsigned.len() <= EXCEL_DIGITS
    } else if number.is_normal() {
        typed.len() <= EXCEL_DIGITS || digits(typed) == digits(&format!("{number:e}"))
    } else {
        digits(typed).is_empty()
    };
    exact.then_some(number)
}

/// A number's significant digits.
fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa
        .replace(['-', '.'], "")
        .trim_matches('0')
        .to_owned()
}

/// How many decimals make the number look as typed, where the general format would not.
fn decimals_to_show(typed: &str) -> Option<usize> {
    match typed.split_once('.') {
        _ if typed.contains(['e', 'E']) => None,
        Some((_, fraction)) => fraction.ends_with('0').then_some(fraction.len()),
        None => (typed.len() > GENERAL_DIGITS).then_some(0),
    }
}

/// Calls the library, which panics when it cannot write its temporary file.
fn guarded(call: impl FnOnce() -> Result<(), XlsxError>) -> io::Result<()> {
    let cause = match panic::catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(cause)) => cause.to_string(),
        Err(_) => "a write failed".to_owned(),
    };
    Err(io::Error::other(format!(
        "cannot keep the XLSX rows in {}: {cause}; make room there, or set TMPDIR",
        std::env::temp_dir().display()
    )))
}

/// Keeps the output's first error. The library would hide its kind, and print later ones.
struct Watched<W>(W, io::Result<()>);

impl<W: Write> Write for Watched<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.1.is_err() {
            return Ok(bytes.len());
        }
        self.1 = self.0.write_all(bytes);
        match &self.1 {
            Ok(()) => Ok(bytes.len()),
            Err(cause) => Err(cause.kind().into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_the_general_format_would_change_get_their_decimals() {
        let shown = ["1.10", "5.0", "123456789012", "1.5", "12", "1.0e10"].map(decimals_to_show);
        assert_eq!(shown, [Some(2), Some(1), Some(0), None, None, None]);
    }

    #[test]
    fn the_last_row_of_a_sheet_fits_and_the_next_does_not() {
        assert!(check_row(1_048_575, &[]).is_ok());
        assert!(check_row(1_048_576, &[]).is_err());
    }
}
