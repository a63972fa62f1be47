//! What the check of a file leaves for the pass that reads it.
//!
//! Most files are JSON Lines already, so each piece is the very text that it was made of. The second
//! pass then only compares digests. From the first piece that differs, because the file has changed
//! or has another form, it checks the records again.

use std::collections::VecDeque;

use bucketlog_types::{Records, Voucher};

/// Vouchers take at most this much memory, and at most a byte for so many of the records.
const MAX_BYTES: usize = 4 << 20;
const RECORD_BYTES_FOR_A_BYTE: usize = 256;
/// Generous for what a field set takes beside the text of each name.
const BYTES_FOR_A_NAME: usize = 48;

/// Vouchers for the first pieces of an input.
#[derive(Debug, Default)]
pub(super) struct Checked {
    vouchers: VecDeque<Voucher>,
    earned_bytes: usize,
    used_bytes: usize,
}

impl Checked {
    /// Notes the next piece. After one that there is no room for, there is room for none.
    pub fn note(&mut self, voucher: Voucher) {
        let names = voucher.fields().iter();
        let names: usize = names.map(|name| 2 * name.len() + BYTES_FOR_A_NAME).sum();
        let earned = self.earned_bytes + voucher.size() / RECORD_BYTES_FOR_A_BYTE;
        self.earned_bytes = earned.min(MAX_BYTES);
        self.used_bytes = self.used_bytes.saturating_add(size_of::<Voucher>() + names);
        if self.used_bytes <= self.earned_bytes {
            self.vouchers.push_back(voucher);
        } else {
            self.used_bytes = usize::MAX;
        }
    }

    /// The next piece, if `redeem` gives it. Otherwise the vouchers after it are of no use either.
    pub fn next(&mut self, redeem: impl FnOnce(Voucher) -> Option<Records>) -> Option<Records> {
        let piece = self.vouchers.pop_front().and_then(redeem);
        if piece.is_none() {
            self.vouchers = VecDeque::new();
        }
        piece
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vouchers_end_at_the_first_piece_whose_field_names_would_take_much_memory() {
        let plain = format!("{{\"a\":\"{}\"}}", "x".repeat(1 << 20));
        let wide = String::from_iter((0..1000).map(|n| format!("{{\"{n}\":1}}")));
        let mut checked = Checked::default();
        for text in [&plain, &plain, &wide].into_iter().chain([&plain; 3]) {
            checked.note(Voucher::of([Records::parse(text)]).unwrap());
        }
        assert_eq!(checked.vouchers.len(), 2);
    }
}
