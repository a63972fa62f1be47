//! A table's columns, and each value's place among them.

use bucketlog_types::Result;
use indexmap::{IndexMap, IndexSet};

use super::{
    error::{invalid, quoted, too_large, two_values},
    value::Member,
};
use crate::limits::{MAX_COLUMNS, MAX_HEADER_BYTES};

#[derive(Debug, Default)]
pub(super) struct Columns {
    columns: IndexMap<String, Column>,
    name_bytes: usize,
    rows: u64,
}

#[derive(Debug)]
struct Column {
    /// Which of the chosen fields it is, or came from.
    rank: Option<usize>,
    /// The last row that had a value for it.
    filled_in: u64,
}

impl Columns {
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    /// About how much memory they take.
    pub fn bytes(&self) -> usize {
        self.name_bytes + self.columns.len() * size_of::<(String, Column)>()
    }

    /// Adds the columns that a row needs.
    pub fn cover(&mut self, row: &[Member<'_>]) -> Result<()> {
        self.rows += 1;
        let mut next = 0;
        for member in row {
            let name = member.name();
            let at = match self.find(&name, next) {
                Some(at) => at,
                None => self.add(&name, member.rank)?,
            };
            next = self.fill(at)? + 1;
        }
        Ok(())
    }

    /// Puts the columns in the order of `fields`. A field that no record had gets an empty one.
    pub fn arrange(&mut self, fields: &IndexSet<String>) -> Result<()> {
        let met: IndexSet<_> = self
            .columns
            .values()
            .filter_map(|column| column.rank)
            .collect();
        for (rank, name) in fields.iter().enumerate() {
            if !met.contains(&rank) {
                self.add(name, Some(rank))?;
            }
        }
        self.columns.sort_by(|_, a, _, b| a.rank.cmp(&b.rank));
        Ok(())
    }

    /// Gives each of a row's values with its column.
    pub fn place<'a>(&mut self, row: &[Member<'a>]) -> Result<Vec<(usize, &'a str)>> {
        self.rows += 1;
        let mut placed = Vec::with_capacity(row.len());
        let mut next = 0;
        for member in row {
            let name = member.name();
            let at = self.find(&name, next).ok_or_else(|| {
                invalid(format!(
                    "there is no column for {}; name it in fields",
                    quoted(&name)
                ))
            })?;
            next = self.fill(at)? + 1;
            placed.push((at, member.value));
        }
        Ok(placed)
    }

    /// Most records have their keys in the columns' order, so `likely` saves hashing.
    fn find(&self, name: &str, likely: usize) -> Option<usize> {
        match self.columns.get_index(likely) {
            Some((found, _)) if found == name => Some(likely),
            _ => self.columns.get_index_of(name),
        }
    }

    fn fill(&mut self, at: usize) -> Result<usize> {
        if std::mem::replace(&mut self.columns[at].filled_in, self.rows) == self.rows {
            return Err(two_values(self.names().nth(at).unwrap_or_default()));
        }
        Ok(at)
    }

    fn add(&mut self, name: &str, rank: Option<usize>) -> Result<usize> {
        self.name_bytes += name.len();
        if self.columns.len() == MAX_COLUMNS || self.name_bytes > MAX_HEADER_BYTES {
            return Err(too_large(format!(
                "with {}, the table has more than {MAX_COLUMNS} columns or {} MiB of column names; \
                 choose some with fields or omit, or export as JSON",
                quoted(name),
                MAX_HEADER_BYTES >> 20
            )));
        }
        let column = Column { rank, filled_in: 0 };
        Ok(self.columns.insert_full(name.to_owned(), column).0)
    }
}
