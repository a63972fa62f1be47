//! Bytes in, checked records out.
//!
//! A `Window` holds the text that has arrived, a `Parser` takes records from it without any I/O,
//! and a [`Reader`] turns from one to the other. After a fault, `passing` finds where the good text
//! goes on, and `kept` makes a record of the bad.

mod ahead;
mod bytes_read;
mod checked;
mod compression;
mod element;
mod fault;
mod file;
mod kept;
mod lines;
mod options;
mod parser;
mod parts;
mod passing;
mod reader;
mod skip;
mod source;
mod unfinished;
mod window;

pub use ahead::ReadAhead;
use bucketlog_types::{Records, RecordsBuilder, Result};
pub use bytes_read::BytesRead;
pub use compression::Compression;
pub use file::InputFile;
pub use options::{ReadOptions, Tally};
pub use reader::Reader;

use self::{
    fault::Place,
    parser::{Capacity, Parser, Stop},
};

/// Checks a whole input in memory, in any form that a [`Reader`] takes. It is all or nothing.
///
/// # Errors
///
/// `InvalidInput`, or `TooLarge` for a record past the limit, with the line, the column and the
/// cause.
pub fn parse(input: &[u8]) -> Result<Records> {
    if let Some(record) = Records::parse_lone(input) {
        return Ok(record);
    }
    let input = match encoding_rs::Encoding::for_bom(input) {
        None => input,
        Some((encoding, bom)) if encoding == encoding_rs::UTF_8 => &input[bom..],
        Some(_) => {
            let mut all = RecordsBuilder::new();
            for piece in Reader::new(input, &ReadOptions::new()) {
                all.append(piece?);
            }
            return Ok(all.finish());
        }
    };
    let mut all = RecordsBuilder::with_capacity(input.len() + 1);
    match Parser::default().advance(input, true, &mut all, Capacity::ANY) {
        (used, Stop::Bad(fault)) => {
            let error = fault.error(Place::START.after(&input[..used]), &input[used..], false);
            Err(fault.cause.advise(error, &ReadOptions::new()))
        }
        _ => Ok(all.finish()),
    }
}
