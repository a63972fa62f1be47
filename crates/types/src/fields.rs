//! The top-level field names of a run of records.

use std::hash::{BuildHasher, RandomState};

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_FIELD_BYTES, MAX_FIELDS};

/// Up to this many names, going through them is quicker than hashing.
const FEW: usize = 32;

/// Field names in first-seen order, up to a [limit](crate::limits::MAX_FIELDS).
///
/// At the first name that does not fit the set is *cut*: it says so and takes no more.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Stored<String>")]
pub struct FieldSet {
    /// The names end to end. Every push makes a set, so a usual one takes only two allocations.
    text: String,
    ends: Vec<u32>,
    /// The places of the names after the first few.
    many: Option<Box<(HashTable<u16>, RandomState)>>,
    /// The [`mark`] of each name. A name whose mark is missing is new, and needs no comparing.
    marks: u64,
    cut: bool,
}

impl FieldSet {
    /// A set with no names.
    pub fn new() -> Self {
        Self::default()
    }

    /// The set that [`iter`](Self::iter) and [`is_cut`](Self::is_cut) described.
    pub fn from_parts(names: impl IntoIterator<Item = impl AsRef<str>>, cut: bool) -> Self {
        let mut set = Self::new();
        names.into_iter().for_each(|name| set.insert(name.as_ref()));
        set.cut |= cut;
        set
    }

    /// Notes a name.
    pub fn insert(&mut self, name: &str) {
        if self.cut || self.contains(name) {
            return;
        }
        self.cut = self.len() == MAX_FIELDS || self.text.len() + name.len() > MAX_FIELD_BYTES;
        if self.cut {
            return;
        }
        if self.is_empty() {
            self.text.reserve(256);
            self.ends.reserve(16);
        }
        // The limits keep both numbers within their types.
        let place = self.len() as u16;
        self.marks |= mark(name);
        self.text.push_str(name);
        self.ends.push(self.text.len() as u32);
        if self.len() > FEW {
            let (many, hasher) = &mut **self.many.get_or_insert_default();
            let hash = |place: &u16| hasher.hash_one(name_at(&self.text, &self.ends, *place));
            many.insert_unique(hash(&place), place, hash);
        }
    }

    fn contains(&self, name: &str) -> bool {
        if self.marks & mark(name) == 0 {
            return false;
        }
        let mut start = 0;
        let is_among_first = self.ends.iter().take(FEW).any(|&end| {
            let end = end as usize;
            let start = std::mem::replace(&mut start, end);
            end - start == name.len() && self.text.as_bytes()[start..end] == *name.as_bytes()
        });
        is_among_first
            || self.many.as_deref().is_some_and(|(many, hasher)| {
                let is_it = |place: &u16| name_at(&self.text, &self.ends, *place) == name;
                many.find(hasher.hash_one(name), is_it).is_some()
            })
    }

    /// Notes the names of records that came later.
    pub fn merge(&mut self, later: &Self) {
        later.iter().for_each(|name| self.insert(name));
        self.cut |= later.cut;
    }

    /// The part of this set that could change `known` if it were merged into it.
    #[must_use]
    pub fn beyond(&self, known: &Self) -> Self {
        // Most pushes have the fields of those before them, in the same order.
        let same_as_before =
            !self.cut && known.ends.starts_with(&self.ends) && known.text.starts_with(&self.text);
        if known.cut || same_as_before {
            return Self::new();
        }
        Self::from_parts(self.iter().filter(|name| !known.contains(name)), self.cut)
    }

    /// The names, in first-seen order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        let mut start = 0;
        self.ends
            .iter()
            .map(move |&end| &self.text[std::mem::replace(&mut start, end as usize)..end as usize])
    }

    /// The number of names.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no names.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Whether the records have more names than the set holds.
    pub fn is_cut(&self) -> bool {
        self.cut
    }
}

/// One bit of 64, which differs between most names.
fn mark(name: &str) -> u64 {
    let last = name.bytes().next_back().map_or(0, usize::from);
    1 << ((last + 5 * name.len()) % 64)
}

fn name_at<'a>(text: &'a str, ends: &[u32], place: u16) -> &'a str {
    let place = usize::from(place);
    let start = place.checked_sub(1).map_or(0, |before| ends[before]);
    &text[start as usize..ends[place] as usize]
}

/// Order counts.
impl PartialEq for FieldSet {
    fn eq(&self, other: &Self) -> bool {
        self.cut == other.cut && self.iter().eq(other.iter())
    }
}

impl Eq for FieldSet {}

#[derive(Serialize, Deserialize)]
struct Stored<Name> {
    names: Vec<Name>,
    cut: bool,
}

impl From<Stored<String>> for FieldSet {
    fn from(stored: Stored<String>) -> Self {
        Self::from_parts(stored.names, stored.cut)
    }
}

impl Serialize for FieldSet {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored {
            names: self.iter().collect(),
            cut: self.cut,
        }
        .serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_only_what_is_beyond_gives_the_same_set() {
        let later = FieldSet::from_parts(["c", "a", "d"], false);
        let mut known = FieldSet::from_parts(["b", "a"], false);
        let news = later.beyond(&known);
        assert!(news.iter().eq(["c", "d"]));
        known.merge(&news);
        assert!(known.iter().eq(["b", "a", "c", "d"]));
    }

    #[test]
    fn a_set_is_cut_at_either_limit_and_stays_a_prefix() {
        let mut many = FieldSet::from_parts((0..MAX_FIELDS).map(|n| n.to_string()), false);
        for repeated in [0, FEW - 1, FEW, MAX_FIELDS - 1] {
            many.insert(&repeated.to_string());
        }
        assert!(!many.is_cut());
        many.insert("one more");
        assert_eq!((many.len(), many.is_cut()), (MAX_FIELDS, true));

        let long = FieldSet::from_parts(["a", &"x".repeat(MAX_FIELD_BYTES), "b"], false);
        assert_eq!(long, FieldSet::from_parts(["a"], true));
        assert!(long.beyond(&FieldSet::from_parts(["a"], false)).is_cut());
    }
}
