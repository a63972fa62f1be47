//! DuckDB as a peer, through its package for Python, on a file of JSON Lines in Zstandard.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

use crate::process;

/// It times the statement alone, so that DuckDB is not charged for starting Python.
const SCRIPT: &str = "
import sys, time, duckdb
database = duckdb.connect()
database.execute('SET enable_progress_bar = false')
start = time.perf_counter()
rows = database.execute(sys.argv[1]).fetchall()
print(time.perf_counter() - start, rows[0][0])
";

pub struct DuckDb {
    packed: PathBuf,
}

/// What one statement did.
pub struct Copied {
    pub seconds: f64,
    pub rows: u64,
}

impl DuckDb {
    /// Compresses `input` into a file beside it.
    pub fn on(input: &Path) -> Result<Self> {
        let packed = input.with_extension("duckdb.zst");
        process::output(Command::new("zstd").arg(input).arg("-o").arg(&packed))?;
        Ok(Self { packed })
    }

    /// Writes the records for which `condition` holds to `/dev/null`, as `csv` or `json`.
    pub fn copy(&self, condition: &str, format: &str) -> Result<Copied> {
        let path = self.packed.display().to_string().replace('\'', "''");
        let statement = format!(
            "COPY (SELECT * FROM read_ndjson('{path}', compression = 'zstd') WHERE {condition}) \
             TO '/dev/null' (FORMAT {format}, USE_TMP_FILE false)"
        );
        let printed = process::output(Command::new("python3").args(["-c", SCRIPT, &statement]))
            .context("DuckDB did not run; `pip install duckdb==2.0.1` gives it to python3")?;
        let (seconds, rows) = printed.trim().split_once(' ').context("no timing")?;
        Ok(Copied {
            seconds: seconds.parse()?,
            rows: rows.parse()?,
        })
    }
}
