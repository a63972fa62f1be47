//! The rows. A new one is a function and a line of [`ROWS`].

mod bucket;
mod diskless;
mod export;
mod file;
mod filter;
mod follow;
mod forms;
mod http;
mod index;
mod latency;
mod library;
mod log;
mod memory;
mod producer;
mod python;
mod questions;
mod reader;
mod start;

use anyhow::{Result, ensure};

use crate::{bench::Bench, report::Report};

/// The store, stream or table that records go to.
pub const STORE: &str = "events";
const GB: u64 = 1_000_000_000;

/// A row's name, what it measures, and its code.
pub type Row = (
    &'static str,
    &'static str,
    fn(&Bench, &mut Report) -> Result<()>,
);

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("log-1", "the log, 1 writer, against raft-engine", log::one_writer),
    ("log-16", "the log, 16 writers", log::many_writers),
    ("log-batch", "the log, batches of 1,000, against a bare file", log::batches),
    ("log-replay", "opening and reading the log", log::replay),
    ("http-1", "pushes from 1 client, against PostgreSQL, Redis and durable-streams", http::one_client),
    ("http-64", "pushes from 64 clients", http::many_clients),
    ("http-bulk", "pushes of 1,000 records from 4 clients", http::bulk),
    ("producer", "single records through the client's producer, against Redis's pipelined XADD", producer::single_records),
    ("python-producer", "Python's producer, against redis-py's pipelined XADD", python::producer),
    ("python-handler", "Python's logging handler, against a FileHandler", python::handler),
    ("follow-1", "from a push to its follower, against durable-streams", follow::one),
    ("follow-1000", "from a push to 1,000 followers", follow::many),
    ("file-push", "`push` of 1 GB, against zstd -1 -T2 and sync", file::push),
    ("file-forms", "`push` of CRLF lines, arrays, a pipe and text, against JSON Lines", forms::push),
    ("file-read", "`read` of that store, against zstd -dc", file::read),
    ("export-csv", "CSV export of 1 GB, against DuckDB", export::csv),
    ("export-parquet", "a Delta table and a Parquet export of 1 GB of logs, against DuckDB", export::parquet),
    ("postgres", "--postgres with 64 clients, against an INSERT for each record", http::shared),
    ("filter-text", "`read --where` for a text in 1 GB, against zstd -dc into grep -F", filter::text),
    ("filter-number", "`read --where` for a range of numbers, against DuckDB", filter::number),
    ("count-by", "`count --by` of 1 GB of logs, against DuckDB and ClickHouse", questions::count),
    ("filter-query", "`or`, a regular expression and `--time` on those logs, against one condition", questions::searches),
    ("index-needle", "one id in up to 10 GB, from the bucket alone (needs 5 GB of disk)", index::needle),
    ("index-warm", "building an index of 1 GB, and finding an id through a server, against ClickHouse", index::beside_clickhouse),
    ("index-costs", "an index's size, a range by `--time`, and a search that it cannot narrow", index::costs),
    ("index-pushes", "pushes from 64 clients with `index = true`, against none", index::pushes),
    ("memory-file", "peak memory of `push` and `read`, at 1 GB and 10 GB (needs 15 GB of disk)", memory::file),
    ("memory-backlog", "peak memory of a server through an outage, up to 2 GB", memory::backlog),
    ("memory-stores", "peak memory of a server with up to 10,000 active stores", memory::stores),
    ("bucket-short", "the GETs and bytes of a read of ten records", bucket::short_read),
    ("bucket-slow", "a bulk push and a full read, with 50 ms added to each request", bucket::slow),
    ("bucket-reader", "the requests of a read-only server, with up to 100,000 objects", reader::requests),
    ("latency-length", "a push and a short read, as the store grows", latency::length),
    ("latency-tail", "the slowest 1% of pushes during flushes", latency::tail),
    ("latency-bulk", "the slowest 1% of small pushes beside bodies of 60 MB", latency::beside_bulk),
    ("start", "how long a server takes to start, with up to 100,000 objects", start::start),
    ("diskless-lone", "the buffer in the bucket, with 30 ms added to each request: a lone push", diskless::lone),
    ("diskless-load", "the same: the median push and the PUTs, with up to 1,000 stores", diskless::load),
    ("diskless-bulk", "the same: bulk pushes, against the buffer on the disk", diskless::bulk),
    ("diskless-start", "the same: opening, with up to 100,000 objects", diskless::start),
];

/// The rows that `names` stand for, or all if there are none.
pub fn choose(names: &[String]) -> Result<Vec<&'static Row>> {
    let is_named = |row: &Row, name: &str| row.0 == name || row.0.split('-').next() == Some(name);
    for name in names {
        let is_known = ROWS.iter().any(|row| is_named(row, name));
        ensure!(is_known, "there is no row `{name}`; --help lists them");
    }
    let is_chosen = |row: &&Row| names.is_empty() || names.iter().any(|name| is_named(row, name));
    Ok(ROWS.iter().filter(is_chosen).collect())
}

pub fn help() -> String {
    let lines = ROWS
        .iter()
        .map(|(name, summary, _)| format!("\n  {name:<15} {summary}"));
    format!("Rows:{}", String::from_iter(lines))
}
