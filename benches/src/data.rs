//! The records that benchmarks push.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bucketlog::Records;

const FILE: &str = "birdstrikes.jsonl";
const SAMPLE: &str = include_str!("../../examples/earthquakes.jsonl");

/// Real records, which are repeated as often as a benchmark needs.
pub struct Data {
    /// Where they came from, for the report.
    pub origin: &'static str,
    records: Vec<String>,
}

impl Data {
    /// Reads `birdstrikes.jsonl` in `dir`, or else takes the repository's sample.
    pub fn load(dir: Option<&Path>) -> Result<Self> {
        Self::of_files(dir, FILE, &[FILE])
    }

    /// The same, followed by `earthquakes.jsonl` and `emoji.jsonl`.
    pub fn load_mixed(dir: Option<&Path>) -> Result<Self> {
        let files = [FILE, "earthquakes.jsonl", "emoji.jsonl"];
        Self::of_files(dir, "the three files", &files)
    }

    fn of_files(dir: Option<&Path>, origin: &'static str, files: &[&str]) -> Result<Self> {
        let read = |path: PathBuf| {
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let (origin, text) = match dir {
            Some(dir) => {
                let texts = files.iter().map(|file| read(dir.join(file)));
                (origin, texts.collect::<Result<String>>()?)
            }
            None => (
                "the sample (so short that its repeats flatter every compressor; use --data)",
                SAMPLE.to_owned(),
            ),
        };
        let checked = Records::parse(text).context(origin)?;
        ensure!(!checked.is_empty(), "{origin} holds no records");
        let records = str::from_utf8(checked.lines())?.lines();
        let records = records.map(str::to_owned).collect();
        Ok(Self { origin, records })
    }

    /// Each record once, without its newline.
    pub fn records(&self) -> &[String] {
        &self.records
    }

    /// The mean size of a record.
    pub fn mean_bytes(&self) -> usize {
        self.records.iter().map(String::len).sum::<usize>() / self.records.len()
    }

    /// A record of about the mean size, for tools that can send only one.
    pub fn typical(&self) -> &str {
        let mean = self.mean_bytes();
        let records = self.records.iter();
        let nearest = records.min_by_key(|record| record.len().abs_diff(mean));
        nearest.map_or("{}", String::as_str)
    }

    /// Enough batches of `size` records to hold each record at least once.
    pub fn batches(&self, size: usize) -> Vec<Vec<&str>> {
        let mut endless = self.records.iter().map(String::as_str).cycle();
        (0..self.records.len().div_ceil(size))
            .map(|_| endless.by_ref().take(size).collect())
            .collect()
    }

    /// The first `count` records, as JSON Lines.
    pub fn lines(&self, count: usize) -> String {
        let records = self.records.iter().cycle().take(count);
        records.flat_map(|record| [record, "\n"]).collect()
    }

    /// Writes and syncs about `bytes` of JSON Lines, and gives the number of records.
    pub fn write_file(&self, path: &Path, bytes: u64) -> Result<u64> {
        let lines = self.lines(self.records.len());
        let repeats = bytes.div_ceil(lines.len() as u64);
        let mut file = File::create(path)?;
        for _ in 0..repeats {
            file.write_all(lines.as_bytes())?;
        }
        file.sync_all()?;
        Ok(repeats * self.records.len() as u64)
    }
}

/// Bytes that do not compress, and are the same in every run.
pub fn random_bytes(len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    bytes
}
