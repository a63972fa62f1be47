//! Finds the records in a body that has arrived whole.

use axum::http::StatusCode;
use bucketlog::{Error, Records};
use bucketlog_formats::{Compression, ReadOptions, Reader, Tally};
use bucketlog_types::RecordsBuilder;

use super::BodyMemory;
use crate::reply::Refusal;

/// So many bytes of records are made before their memory is asked for.
const PIECE_BYTES: usize = 64 << 10;

/// A refusal's advice names the command's flags. These are the same options in a query.
const PARAMETERS: [(&str, &str); 3] = [
    ("--skip-invalid", "invalid=skip"),
    ("--keep-invalid", "invalid=keep"),
    ("--unwind FIELD", "unwind=FIELD"),
];

pub(super) fn strictly(body: &[u8]) -> Result<Records, Refusal> {
    refuse_compressed(body)?;
    bucketlog_formats::parse(body).map_err(for_http)
}

/// These records may be many times the size of the body, and so are held to its limit too.
pub(crate) fn with_options(
    body: &[u8],
    options: ReadOptions,
    memory: &mut BodyMemory,
) -> Result<(Records, Tally), Refusal> {
    refuse_compressed(body)?;
    let mut reader = Reader::new(body, &options.piece_bytes(PIECE_BYTES));
    let mut records = RecordsBuilder::new();
    for piece in &mut reader {
        let piece = piece.map_err(for_http)?;
        (memory.grow_to(records.size() + piece.lines().len())).map_err(|mut refusal| {
            if refusal.status == StatusCode::PAYLOAD_TOO_LARGE {
                let context = "the records that this body makes count as its size: ";
                refusal.problem.message.insert_str(0, context);
            }
            refusal
        })?;
        records.append(piece);
    }
    Ok((records.finish(), reader.tally().clone()))
}

fn refuse_compressed(body: &[u8]) -> Result<(), Refusal> {
    Err(Refusal::invalid(match Compression::of_bytes(body) {
        Compression::None => return Ok(()),
        name @ (Compression::Gzip | Compression::Zstd) => {
            format!("the body is {name} data; send it with `Content-Encoding: {name}`")
        }
        name => format!("the body is {name} data; send it plain, or in gzip, zstd, br or deflate"),
    }))
}

fn for_http(error: Error) -> Refusal {
    let mut refusal = Refusal::from(error);
    for (flag, parameter) in PARAMETERS {
        refusal.problem.message = refusal.problem.message.replace(flag, parameter);
    }
    refusal
}
