//! What the check of a file leaves for the pass that reads it.
//!
//! In most files each record has a line of its own. The second pass then only takes what stands
//! around the records off those lines, and compares digests. From the first piece that differs,
//! because the file has changed or has another form, it checks the records again.

use std::collections::VecDeque;

use bucketlog_types::{Bytes, Records, Voucher};

use super::parser::BOM;

/// Vouchers take at most this much memory, and at most a byte for so many of the records.
const MAX_BYTES: usize = 4 << 20;
const RECORD_BYTES_FOR_A_BYTE: usize = 256;
/// Generous for what a field set takes beside the text of each name.
const BYTES_FOR_A_NAME: usize = 48;

/// A voucher, and where its records stand in the input.
#[derive(Debug)]
pub(super) struct Vouched {
    pub voucher: Voucher,
    pub text_bytes: usize,
    /// Whether its text ends after a comma of an array.
    pub ends_in_array: bool,
}

impl Vouched {
    /// For records that are taken to be plain JSON Lines in the input too.
    pub fn plain(voucher: Voucher) -> Self {
        Self {
            text_bytes: voucher.size(),
            voucher,
            ends_in_array: false,
        }
    }

    /// The records and the number of line ends in `text`, if it holds what was checked.
    pub fn redeem(self, text: Bytes) -> Option<(Records, u64)> {
        let (lines, line_ends) = match self.text_bytes == self.voucher.size() {
            true => (text, self.voucher.count()),
            false if text.len() == self.text_bytes => bare_lines(&text),
            false => return None,
        };
        Some((self.voucher.redeem(lines)?, line_ends))
    }
}

/// The lines of `text` without carriage returns, blank lines, and an array's commas and brackets, and
/// the number of its line ends. This is only a guess at the records, which their digest then judges.
fn bare_lines(text: &[u8]) -> (Bytes, u64) {
    let text = text.strip_prefix(BOM).unwrap_or(text);
    let text = text.strip_prefix(b"[").unwrap_or(text);
    let mut lines = Vec::with_capacity(text.len() + 1);
    let (mut start, mut line_ends) = (0, 0);
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        let line = &text[start..end];
        let around = line
            .iter()
            .rev()
            .take_while(|byte| b" \t\r,]".contains(byte));
        let record = &line[..line.len() - around.count()];
        if !record.is_empty() {
            lines.extend_from_slice(record);
            lines.push(b'\n');
        }
        line_ends += u64::from(end < text.len());
        start = end + 1;
    }
    (lines.into(), line_ends)
}

/// Vouchers for the first pieces of an input.
#[derive(Debug, Default)]
pub(super) struct Checked {
    vouchers: VecDeque<Vouched>,
    earned_bytes: usize,
    used_bytes: usize,
}

impl Checked {
    /// Notes the next piece. After one that there is no room for, there is room for none.
    pub fn note(&mut self, piece: Vouched) {
        let voucher = &piece.voucher;
        let names = voucher.fields().iter();
        let names: usize = names.map(|name| 2 * name.len() + BYTES_FOR_A_NAME).sum();
        let earned = self.earned_bytes + voucher.size() / RECORD_BYTES_FOR_A_BYTE;
        self.earned_bytes = earned.min(MAX_BYTES);
        self.used_bytes = self.used_bytes.saturating_add(size_of::<Vouched>() + names);
        if self.used_bytes <= self.earned_bytes {
            self.vouchers.push_back(piece);
        } else {
            self.used_bytes = usize::MAX;
        }
    }

    /// The next piece, if `redeem` gives it. Otherwise the vouchers after it are of no use either.
    pub fn next(&mut self, redeem: impl FnOnce(Vouched) -> Option<Records>) -> Option<Records> {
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
            checked.note(Vouched::plain(Voucher::of([Records::parse(text)]).unwrap()));
        }
        assert_eq!(checked.vouchers.len(), 2);
    }
}
