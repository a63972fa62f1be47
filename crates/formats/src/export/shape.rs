//! Turns a record into rows: unwinds it, flattens it and chooses its fields.

use std::{borrow::Cow, collections::HashSet};

use bucketlog_types::{Result, limits::MAX_DEPTH};
use indexmap::IndexSet;

use super::{
    ExportError, ExportOptions, Flatten,
    error::{too_large, two_values},
    value::{Member, each_child, has_children, members, not_a_record},
};
use crate::limits::{MAX_FLAT_NAME_BYTES, MAX_FLAT_VALUES, MAX_UNWOUND_ROWS};

type Emit<'e> = &'e mut dyn FnMut(&[Member<'_>]) -> Result<(), ExportError>;

#[derive(Debug)]
pub(super) struct Shape {
    /// The chosen fields that are not omitted. `None` chooses all.
    pub fields: Option<IndexSet<String>>,
    omit: HashSet<String>,
    unwind: Vec<String>,
    flatten: Flatten,
    skip_hidden: bool,
    skip_empty: bool,
}

/// A row in the making, and what flattening has spent on it.
#[derive(Default)]
struct Row<'a> {
    members: Vec<Member<'a>>,
    flat_values: usize,
    flat_name_bytes: usize,
}

impl Shape {
    pub fn new(options: &ExportOptions) -> Self {
        let omit: HashSet<_> = options.omit.iter().cloned().collect();
        let hidden = |name: &str| options.skip_hidden && name.starts_with('#');
        let kept = |name: &&String| !omit.contains(*name) && !hidden(name);
        Self {
            fields: (!options.fields.is_empty())
                .then(|| options.fields.iter().filter(kept).cloned().collect()),
            omit,
            unwind: options.unwind.clone(),
            flatten: match &options.flatten {
                Flatten::Fields(names) if names.is_empty() => Flatten::Nothing,
                flatten => flatten.clone(),
            },
            skip_hidden: options.skip_hidden,
            skip_empty: options.skip_empty,
        }
    }

    /// Whether every record comes out as it went in.
    pub fn changes_nothing(&self) -> bool {
        let drops = self.fields.is_some() || !self.omit.is_empty();
        !(drops || self.skip_hidden || self.skip_empty || self.makes_names())
    }

    /// Whether a row can have names that its record has not.
    pub fn makes_names(&self) -> bool {
        self.flatten != Flatten::Nothing || !self.unwind.is_empty()
    }

    /// Hands `emit` the rows of whole lines. `records` counts them, to name one in an error.
    pub fn rows(&self, chunk: &[u8], records: &mut u64, emit: Emit<'_>) -> Result<(), ExportError> {
        for line in str::from_utf8(chunk).map_err(not_a_record)?.lines() {
            *records += 1;
            members(line, None)
                .map_err(ExportError::from)
                .and_then(|record| self.unwind(record, &self.unwind, &mut 0, emit))
                .map_err(|error| match error {
                    ExportError::Refused(error) => error
                        .context(format_args!("record {records} of the export"))
                        .into(),
                    output => output,
                })?;
        }
        Ok(())
    }

    /// Arrays multiply, so a small record can make any number of rows. `rows` counts them.
    fn unwind(
        &self,
        mut record: Vec<Member<'_>>,
        names: &[String],
        rows: &mut usize,
        emit: Emit<'_>,
    ) -> Result<(), ExportError> {
        let Some((name, later)) = names.split_first() else {
            *rows += 1;
            if *rows > MAX_UNWOUND_ROWS {
                let message =
                    format!("it unwinds to more than {MAX_UNWOUND_ROWS} rows; unwind fewer fields");
                return Err(too_large(message).into());
            }
            let row = self.row(record)?;
            let skipped = self.skip_empty && row.is_empty();
            return if skipped { Ok(()) } else { emit(&row) };
        };
        let found = record.iter().rposition(|member| member.name() == *name);
        let Some(at) = found.filter(|_| !self.omit.contains(name)) else {
            return self.unwind(record, later, rows, emit);
        };
        record[at].rank = self.rank(name).or(record[at].rank);
        let value = record[at].value;
        if value.starts_with('[') && has_children(value) {
            each_child(value, |_, element| {
                self.unwind(merge(&record, at, element)?, later, rows, emit)
            })
        } else {
            self.unwind(merge(&record, at, value)?, later, rows, emit)
        }
    }

    fn row<'a>(&self, record: Vec<Member<'a>>) -> Result<Vec<Member<'a>>> {
        let mut row = Row::default();
        row.members.reserve(record.len());
        for member in record {
            if !(self.skip_hidden && member.name().starts_with('#')) {
                self.add(member, 1, &mut row)?;
            }
        }
        if row.flat_values > 0 {
            let mut names = HashSet::with_capacity(row.members.len());
            if let Some(twin) = row
                .members
                .iter()
                .find(|member| !names.insert(member.name()))
            {
                return Err(two_values(&twin.name()));
            }
        }
        if self.fields.is_some() {
            row.members.sort_by_key(|member| member.rank);
        }
        Ok(row.members)
    }

    /// Adds a member, or what it flattens to, as far as that is chosen.
    fn add<'a>(&self, member: Member<'a>, depth: u32, row: &mut Row<'a>) -> Result<()> {
        let name = member.name();
        if self.omit.contains(&*name) {
            return Ok(());
        }
        let rank = self.rank(&name).or(member.rank);
        let chosen = self.fields.is_none() || rank.is_some();
        let flattened = match &self.flatten {
            Flatten::Nothing => false,
            Flatten::Fields(names) if depth == 1 => names.iter().any(|field| *field == name),
            Flatten::All | Flatten::Fields(_) => depth <= MAX_DEPTH,
        };
        if !(flattened && has_children(member.value)) {
            if chosen {
                row.members.push(Member { rank, ..member });
            }
            return Ok(());
        }
        if !chosen
            && !self
                .fields
                .iter()
                .flatten()
                .any(|field| field.starts_with(&*name))
        {
            return Ok(());
        }
        let mut index = 0;
        each_child(member.value, |key, value| {
            let key = match key {
                Some(key) => [&member.key, ".", key].concat(),
                None => format!("{}.{index}", member.key),
            };
            index += 1;
            row.spend(key.len())?;
            let key = Cow::Owned(key);
            self.add(Member { key, value, rank }, depth + 1, row)
        })
    }

    fn rank(&self, name: &str) -> Option<usize> {
        self.fields.as_ref()?.get_index_of(name)
    }
}

impl Row<'_> {
    /// Each flattened name repeats its parents', so a small record can flatten to a huge one.
    fn spend(&mut self, name_bytes: usize) -> Result<()> {
        self.flat_values += 1;
        self.flat_name_bytes += name_bytes;
        if self.flat_values > MAX_FLAT_VALUES || self.flat_name_bytes > MAX_FLAT_NAME_BYTES {
            return Err(too_large(format!(
                "it flattens to more than {MAX_FLAT_VALUES} values or {} MiB of names; \
                 flatten fewer fields",
                MAX_FLAT_NAME_BYTES >> 20
            )));
        }
        Ok(())
    }
}

/// The record with `value` in place of its member `at`. An object's members stand there themselves,
/// and displace others of their names.
fn merge<'a>(record: &[Member<'a>], at: usize, value: &'a str) -> Result<Vec<Member<'a>>> {
    if !value.starts_with('{') {
        let mut merged = record.to_vec();
        merged[at].value = value;
        return Ok(merged);
    }
    let inner = members(value, record[at].rank)?;
    let names: HashSet<_> = inner.iter().map(Member::name).collect();
    let stays = |member: &&Member<'a>| !names.contains(&member.name());
    let (before, after) = (record[..at].iter(), record[at + 1..].iter());
    Ok(before
        .filter(stays)
        .chain(&inner)
        .chain(after.filter(stays))
        .cloned()
        .collect())
}
