//! Checks a push of one record, which usually has the fields of the push before it.

use std::cell::RefCell;

use super::{Records, RecordsBuilder};

/// Beside the check of a longer record, noting its field names costs little.
const MAX_BYTES: usize = 4 << 10;

thread_local! {
    /// The last lone record on this thread that had other members than the one before.
    static MODEL: RefCell<RecordsBuilder> = RefCell::default();
}

impl Records {
    /// Like [`parse`](Self::parse) and twice as quick, but only for one short and good record.
    pub fn parse_lone(input: &[u8]) -> Option<Self> {
        let record = input.strip_suffix(b"\n").unwrap_or(input);
        let is_plain = record.starts_with(b"{") && record.ends_with(b"}");
        if !is_plain || record.len() > MAX_BYTES || memchr::memchr(b'\n', record).is_some() {
            return None;
        }
        MODEL.with_borrow_mut(|model| {
            model.sibling(record).or_else(|| {
                *model = RecordsBuilder::with_capacity(record.len() + 1);
                model.push_only(record).ok()?;
                Some(model.to_records())
            })
        })
    }
}
