//! An output file's ending must not promise what the file will not hold.

use std::path::Path;

use bucketlog_formats::Format;

use crate::failure::{Failure, Outcome};

/// The format to write to `path`, where `asked` is that of `--format`.
pub fn format_for(path: &Path, asked: Option<Format>) -> Outcome<Format> {
    let ending = path.extension().unwrap_or_default().to_string_lossy();
    let way_out = match (&*ending.to_ascii_lowercase(), asked) {
        (
            "gz" | "gzip" | "tgz" | "zst" | "zstd" | "bz2" | "xz" | "lz4" | "br" | "sz" | "snappy"
            | "zip" | "7z",
            _,
        ) => "leave out -o and compress the output, as in `--format csv | gzip > FILE`",
        (_, Some(format)) => return Ok(format),
        ("tsv" | "tab", _) => "add --format csv --delimiter tab",
        ("xls" | "xlsm" | "xlsb" | "ods", _) => "name the file *.xlsx",
        (
            "avro" | "orc" | "arrow" | "feather" | "xml" | "html" | "yaml" | "yml" | "sqlite"
            | "db",
            _,
        ) => "name the file *.jsonl, *.json, *.csv, *.xlsx or *.parquet, or give --format",
        _ => return Ok(Format::of_path(path).unwrap_or_default()),
    };
    Err(Failure::Usage(format!(
        "read does not write .{ending} files; {way_out}"
    )))
}
