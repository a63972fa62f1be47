//! Says when a record that has arrived in part is worth checking again.
//!
//! Checking after every read would take quadratic time, and waiting for a set amount would hold
//! back a record whose last byte has come. So this follows the brackets, looking at each byte once.

use bucketlog_types::limits::MAX_RECORD_BYTES;

/// Up to this size, checking again costs less than following brackets.
const SMALL_BYTES: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Unfinished {
    /// The length at the last check.
    checked: usize,
    followed: usize,
    depth: usize,
    in_string: bool,
    escaped: bool,
    last_token: u8,
}

impl Unfinished {
    /// Notes that a check of `len` bytes did not reach the record's end.
    pub fn checked(&mut self, len: usize) {
        self.checked = len;
    }

    /// Whether a check of `text`, which begins with the record, may end otherwise than the last.
    pub fn is_worth_checking(&mut self, text: &[u8]) -> bool {
        self.checked < SMALL_BYTES
            || text.len() >= MAX_RECORD_BYTES.min(2 * self.checked)
            || self.ends_or_breaks(text)
    }

    fn ends_or_breaks(&mut self, text: &[u8]) -> bool {
        for &byte in &text[self.followed..] {
            self.followed += 1;
            if self.in_string {
                if byte == b'\n' {
                    return true;
                }
                self.in_string = byte != b'"' || self.escaped;
                self.escaped = byte == b'\\' && !self.escaped;
                continue;
            }
            match byte {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' => self.in_string = true,
                // The next record, after one that was cut short.
                b'{' if self.depth > 0 && !b",:[".contains(&self.last_token) => return true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth <= 1 => return true,
                b'}' | b']' => self.depth -= 1,
                _ => {}
            }
            self.last_token = byte;
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_record_is_checked_a_few_times_and_at_once_when_it_ends() {
        let record = format!(
            "{{\"a\":[{}1]}}",
            "\n{\"b\":\"}\\\"{\\\\\"},".repeat(20_000)
        );
        let (mut unfinished, mut bytes_checked) = (Unfinished::default(), 0);
        for len in (100..record.len()).step_by(100) {
            if unfinished.is_worth_checking(&record.as_bytes()[..len]) {
                unfinished.checked(len);
                bytes_checked += len;
            }
        }
        assert!(bytes_checked < 3 * record.len(), "{bytes_checked}");
        assert!(unfinished.is_worth_checking(record.as_bytes()));
    }
}
