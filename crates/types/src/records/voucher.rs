//! Knows checked records again by their digest, which costs a twentieth of checking them.

use bytes::Bytes;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

use super::Records;
use crate::FieldSet;

/// What a check found out about some records, without the records.
#[derive(Debug)]
pub struct Voucher {
    size: usize,
    digest: u128,
    count: u64,
    fields: FieldSet,
}

impl Voucher {
    /// A voucher for `runs`, end to end. Each is let go of before the next is taken.
    ///
    /// # Errors
    ///
    /// The first among them.
    pub fn of<E>(runs: impl IntoIterator<Item = Result<Records, E>>) -> Result<Self, E> {
        let (mut size, mut count) = (0, 0);
        let (mut digest, mut fields) = (Xxh3::new(), FieldSet::new());
        for run in runs {
            let run = run?;
            size += run.lines.len();
            count += run.count;
            digest.update(&run.lines);
            fields.merge(&run.fields);
        }
        Ok(Self {
            size,
            digest: digest.digest128(),
            count,
            fields,
        })
    }

    /// The size of the records as JSON Lines.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The number of records.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The records' top-level field names.
    pub fn fields(&self) -> &FieldSet {
        &self.fields
    }

    /// The records, if `lines` is what was checked.
    pub fn redeem(self, lines: Bytes) -> Option<Records> {
        (lines.len() == self.size && xxh3_128(&lines) == self.digest).then_some(Records {
            lines,
            count: self.count,
            fields: self.fields,
        })
    }
}
