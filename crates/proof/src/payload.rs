//! Pushes whose records say which push they are from, so that any record can be checked by itself.

use anyhow::{Context, Result, ensure};
use bucketlog::Records;
use fastrand::Rng;

/// How many field names the pushes take turns with.
const FIELDS: u64 = 23;

/// One push. Its records follow from its id, and an odd id makes it large enough to be compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Payload(pub u64);

impl Payload {
    pub fn new(number: u64, large: bool) -> Self {
        Self(number * 2 + u64::from(large))
    }

    pub fn count(self) -> u64 {
        Rng::with_seed(self.0).u64(1..=5)
    }

    /// The name that its records have besides `push` and `index`.
    pub fn field(self) -> String {
        format!("f{}", self.0 % FIELDS)
    }

    fn record(self, index: u64) -> String {
        let mut random = Rng::with_seed(self.0 ^ (index + 1) << 56);
        // Half of a large record is noise, so that objects grow past what one request fetches.
        let (noise, filler) = if self.0 % 2 == 1 {
            let bytes = random.usize(35_000..70_000) / self.count() as usize;
            (bytes / 2, bytes / 2)
        } else {
            (random.usize(..40), random.usize(..300))
        };
        let mut text = vec![0; noise];
        random.fill(&mut text);
        text.iter_mut().for_each(|byte| *byte = b'^' + *byte % 32);
        text.resize(noise + filler, b'.');
        let (id, field, text) = (self.0, self.field(), String::from_utf8_lossy(&text));
        format!(r#"{{"push":{id},"index":{index},"{field}":"{text}"}}"#)
    }

    pub fn records(self) -> bucketlog::Result<Records> {
        Records::parse(String::from_iter(
            (0..self.count()).map(|index| self.record(index)),
        ))
    }

    /// The same for a table's row, which has the text `value` in the column `field`.
    pub fn identify_row(id: i64, index: i64, field: &str, value: &str) -> Result<(Self, u64)> {
        Self::identify(format!(r#"{{"push":{id},"index":{index},"{field}":"{value}"}}"#).as_bytes())
    }

    /// The push that `record` is from, and its index there. Fails unless every byte is as pushed.
    pub fn identify(record: &[u8]) -> Result<(Self, u64)> {
        let mut numbers = (record.split(|byte| b":,".contains(byte)).skip(1).step_by(2))
            .map(|digits| str::from_utf8(digits).ok()?.parse::<u64>().ok());
        let ids = numbers.next().flatten().zip(numbers.next().flatten());
        let (id, index) = ids.context("a record is not one that was pushed")?;
        let payload = Self(id);
        ensure!(
            index < payload.count() && payload.record(index).as_bytes() == record,
            "record {index} of push {id} has changed"
        );
        Ok((payload, index))
    }
}
