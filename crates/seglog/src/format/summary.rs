//! What a segment holds under each key, so that compaction can judge it without reading it.
//!
//! For each key the summary has its last put or delete and the appends after that. The segment's
//! other entries are already superseded.

use std::collections::HashMap;

use super::{
    Decoded,
    bytes::{Input, put_varint},
    entry::{decode_op, op_code, step},
};
use crate::{Entry, Op, Seq};

/// A summary that would pass one of these limits is given up, and compaction reads the segment.
const MAX_KEYS: usize = 32 << 10;
const MAX_KEY_BYTES: usize = 4 << 20;

/// Entries that live or die together: one put, one delete, or appends with neither between them.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub op: Op,
    pub first: Seq,
    /// The first entry's.
    pub timestamp: u64,
    pub entries: u64,
    pub bytes: u64,
}

impl Run {
    pub fn of(entry: Entry<'_>, bytes: usize) -> Self {
        Self {
            op: entry.op,
            first: entry.seq,
            timestamp: entry.timestamp,
            entries: 1,
            bytes: bytes as u64,
        }
    }
}

#[derive(Default)]
struct KeyRuns {
    reset: Option<Run>,
    appends: Option<Run>,
    last: Seq,
    /// The distance of each append but the first from the one before, as varints.
    members: Vec<u8>,
}

impl KeyRuns {
    #[inline]
    fn add(&mut self, run: Run) {
        match (run.op, &mut self.appends) {
            (Op::Append, Some(appends)) => {
                appends.entries += 1;
                appends.bytes += run.bytes;
                put_varint(&mut self.members, run.first.get() - self.last.get());
            }
            (Op::Append, None) => self.appends = Some(run),
            (Op::Put | Op::Delete, _) => {
                (self.reset, self.appends) = (Some(run), None);
                self.members.clear();
            }
        }
        self.last = run.first;
    }
}

/// A summary in the making.
#[derive(Default)]
pub struct Summary {
    /// Each key's place in `runs`. Keeping the map's own entries small makes it quick to grow.
    keys: HashMap<Box<[u8]>, usize>,
    runs: Vec<KeyRuns>,
    /// The last entry's key and its place. Keys come in runs, and comparing is cheaper than hashing.
    latest_key: Vec<u8>,
    latest_place: Option<usize>,
    key_bytes: usize,
    given_up: bool,
}

impl Summary {
    /// Notes an entry, whose number must be above the last one's.
    #[inline]
    pub fn add(&mut self, entry: Entry<'_>, bytes: usize) {
        if self.given_up {
            return;
        }
        let place = match self.latest_place {
            Some(place) if self.latest_key == entry.key => Some(place),
            _ => self.turn_to(entry.key),
        };
        if let Some(place) = place {
            self.runs[place].add(Run::of(entry, bytes));
        }
    }

    /// Makes `key` the latest and gives its place, or gives up if it is new and there is no room.
    fn turn_to(&mut self, key: &[u8]) -> Option<usize> {
        let place = match self.keys.get(key) {
            Some(&place) => place,
            None => {
                self.key_bytes += key.len();
                if self.keys.len() == MAX_KEYS || self.key_bytes > MAX_KEY_BYTES {
                    *self = Self::default();
                    self.given_up = true;
                    return None;
                }
                self.keys.insert(key.into(), self.runs.len());
                self.runs.push(KeyRuns::default());
                self.runs.len() - 1
            }
        };
        key.clone_into(&mut self.latest_key);
        self.latest_place = Some(place);
        self.latest_place
    }

    /// The runs in the order of their first entries, and their members. Empty if given up.
    pub fn encode(&self) -> (Vec<u8>, Vec<u8>) {
        let mut sorted = Vec::with_capacity(self.keys.len());
        for (key, &place) in &self.keys {
            let of_key = &self.runs[place];
            sorted.extend(of_key.reset.iter().map(|run| (key, run, &[][..])));
            sorted.extend(
                of_key
                    .appends
                    .iter()
                    .map(|run| (key, run, &of_key.members[..])),
            );
        }
        sorted.sort_unstable_by_key(|(_, run, _)| run.first);
        let (mut runs, mut members) = (Vec::new(), Vec::new());
        for (key, run, distances) in sorted {
            runs.push(op_code(run.op));
            for field in [run.first.get(), run.timestamp, run.entries, run.bytes] {
                put_varint(&mut runs, field);
            }
            put_varint(&mut runs, key.len() as u64);
            runs.extend_from_slice(key);
            members.extend_from_slice(distances);
        }
        (runs, members)
    }
}

pub fn for_each_run(runs: &[u8], mut visit: impl FnMut(&[u8], Run)) -> Decoded<()> {
    let mut input = Input::new(runs);
    while !input.rest().is_empty() {
        let run = Run {
            op: decode_op(input.u8()?)?,
            first: Seq::new(input.varint()?),
            timestamp: input.varint()?,
            entries: input.varint()?,
            bytes: input.varint()?,
        };
        let key_len = input.length()?;
        visit(input.take(key_len)?, run);
    }
    Ok(())
}

/// The rising numbers of the entries in the runs for which `chosen` is true.
pub fn members_of(runs: &[u8], members: &[u8], chosen: &[bool]) -> Decoded<Vec<Seq>> {
    let mut all = Vec::new();
    for_each_run(runs, |_, run| all.push((run.first, run.entries)))?;
    let (mut input, mut seqs) = (Input::new(members), Vec::new());
    for ((mut seq, entries), &chosen) in all.into_iter().zip(chosen) {
        for place in 0..entries {
            if place > 0 {
                seq = step(seq, input.varint()?)?;
            }
            if chosen {
                seqs.push(seq);
            }
        }
    }
    seqs.sort_unstable();
    Ok(seqs)
}
